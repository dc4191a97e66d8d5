//! Real ranks that make a window, open a file or spawn, beside ours which cannot.

use std::env;

use accelwire::ompi;

use crate::job::{Cluster, is_a_rank, this_test};

/// A window and a file first send towards rank 0, and a spawn away from its root.
#[test]
#[ignore = "needs Open MPI"]
fn each_is_an_error_by_name() {
    if is_a_rank() {
        let mut rank = ompi::join().unwrap();
        if env::var("NEXT_CALL").unwrap() == "MPI_Barrier" {
            rank.world().barrier().unwrap();
        }
        return rank.finalize().unwrap();
    }
    let rust = this_test("unsupported::each_is_an_error_by_name");
    for cluster in Cluster::each(2) {
        for (call, layout, ours, name) in [
            ("window", "rc", "MPI_Barrier", "one-sided calls"),
            ("file", "r c", "MPI_Finalize", "files"),
            ("spawn", "cr", "MPI_Finalize", "spawning"),
        ] {
            let (c, options) = (cluster.c("unsupported", &[call]), format!("NEXT_CALL={ours}"));
            cluster.refuse(&options, layout, [&c, &rust], &[ours, name, "not supported"]);
        }
    }
}
