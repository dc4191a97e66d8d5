//! Jobs that Slurm starts, and programs that nothing starts.

use std::fs;
use std::process::Command;

use accelwire_testkit::ompi::mpirun::OpenMpi;
use accelwire_testkit::process::Finished;

use crate::job::{Cluster, Program, example, finish};

/// `srun` on a cluster of one node, in namespaces of its own. `layout` is a host's in
/// [`Cluster::command`]. `PATH` leads to Debian's `ompi_info`, whichever release the job is of.
fn srun(cluster: &Cluster, options: &str, layout: &str, [c, rust]: [&Program; 2]) -> Finished {
    let task = |(rank, kind)| {
        let words = if kind == 'r' { rust } else { c }.iter().map(|word| word.to_str().unwrap());
        format!("{rank} {}\n", words.collect::<Vec<_>>().join(" "))
    };
    fs::write(cluster.path("tasks"), layout.chars().enumerate().map(task).collect::<String>())
        .unwrap();
    let mut srun = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/open_mpi/with-slurm"));
    srun.env("OMPI_MCA_btl_tcp_if_include", "lo").env("OMPI_MCA_mpi_yield_when_idle", "1");
    let (variables, options): (Vec<_>, Vec<_>) =
        options.split_whitespace().partition(|word| word.starts_with("OMPI_"));
    srun.args(["timeout", "100", "env"]).args(variables).arg("srun").args(options);
    srun.args(["-n", &layout.len().to_string(), "--multi-prog"]).arg(cluster.path("tasks"));
    finish(srun)
}

fn assert_refused(job: &Finished, words: &str) {
    assert!(job.stderr.contains(words), "{}", job.stderr);
    assert!(![Some(0), Some(124)].contains(&job.code), "{:?}: {}", job.code, job.stderr);
}

#[test]
#[ignore = "needs Open MPI"]
fn under_srun_results_are_those_of_real_ranks() {
    for open_mpi in OpenMpi::both().into_iter().chain([OpenMpi::installed("4.1.6")]) {
        let cluster = Cluster::of(open_mpi, 1);
        let results = |layout| {
            cluster.script_results(3, |programs| srun(&cluster, "--mpi=pmix", layout, programs))
        };
        let real = results("ccc");
        assert_eq!(results("crc"), real);
        assert_eq!(results("rrc"), real);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn under_srun_our_ranks_need_no_open_mpi() {
    let cluster = Cluster::of(OpenMpi::on_path(), 1);
    let rust = [vec!["/usr/bin/env".into(), "PATH=".into()], example("allreduce", &[])].concat();
    let job = srun(&cluster, "--mpi=pmix", "rrr", [&rust, &rust]);
    assert_eq!((job.code, job.stdout.matches("add up to 3\n").count()), (Some(0), 3), "{job:?}");
}

#[test]
#[ignore = "needs Open MPI"]
fn under_srun_a_refusal_ends_the_job_and_names_a_variable() {
    let cluster = Cluster::of(OpenMpi::on_path(), 1);
    let programs = [&cluster.c("exchange", &["send"]), &example("allreduce", &[])];
    let job = srun(&cluster, "OMPI_MCA_async_mpi_init=1 --mpi=pmix", "cr", programs);
    assert_refused(&job, "set OMPI_MCA_async_mpi_init=0");
    assert_refused(&srun(&cluster, "--mpi=none", "rr", programs), "give srun --mpi=pmix");
}

#[test]
#[ignore = "needs Open MPI"]
fn without_a_launcher_it_is_a_job_of_one_rank() {
    // Not even loopback is up there.
    let mut unshare = Command::new("unshare");
    unshare.arg("-Urn").args(example("allreduce", &[]));
    let job = finish(unshare);
    assert_eq!((job.code, &*job.stdout, &*job.stderr), (Some(0), "the ranks add up to 0\n", ""));
}
