//! The heat example beside its twin in C, and the halo example.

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

#[test]
#[ignore = "needs Open MPI"]
fn the_halo_example_brings_corners_from_diagonal_neighbours() {
    let (cluster, halo) = (Cluster::each(1).next().unwrap(), example("halo", &[]));
    let output = cluster.run("", "rrrr", &halo, &halo).stdout;
    for line in ["rank 0: the corners are 0 and 3 of 26136", "rank 3: the corners are 0 and 3 of"] {
        assert!(output.contains(line), "{output}");
    }
}
