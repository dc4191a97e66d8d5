//! The heat example, beside its twin in C.

use std::path::Path;

use crate::job::{Cluster, example};

#[test]
#[ignore = "needs Open MPI"]
fn the_heat_example_prints_the_same_bits_in_any_mix() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/heat/heat.c");
    for cluster in Cluster::each(1) {
        let c = vec![cluster.open_mpi.compile(&source, cluster.hosts.folder()).into()];
        let output = |layout| cluster.run("", layout, &c, &example("heat", &[])).stdout;
        let expected = output("ccc");
        assert!(expected.contains(" steps, residual 0.00"), "{expected}");
        assert_eq!([output("rcr"), output("crc")], [expected.as_str(); 2]);
    }
}
