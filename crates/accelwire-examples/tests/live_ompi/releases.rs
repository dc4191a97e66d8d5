//! Other releases and builds, and what the real ranks choose by themselves.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use accelwire::ompi::{self, Op};
use accelwire_testkit::ompi::mpirun::OpenMpi;

use crate::job::{Cluster, Program, example, finish, is_a_rank, this_test};

fn cuda_aware(hosts: usize) -> Cluster {
    Cluster::of(OpenMpi::installed("4.1.6"), hosts)
}

/// `program`, after the shell commands `script` in a mount namespace of its own.
fn with_mounts(script: &str, program: Program) -> Program {
    let script = format!("{script}; exec \"$@\"");
    ["unshare", "--mount", "sh", "-ec", &script, "sh"]
        .map(Into::into)
        .into_iter()
        .chain(program)
        .collect()
}

#[test]
#[ignore = "needs Open MPI"]
fn older_releases_give_the_results_of_real_ranks() {
    for release in ["5.0.7", "4.1.6"] {
        let cluster = Cluster::of(OpenMpi::installed(release), 1);
        let results = |layout| {
            cluster.script_results(3, |[c, rust]| finish(cluster.command("", layout, c, rust)))
        };
        assert_eq!(results("crc"), results("ccc"));
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_cuda_aware_build_works_without_a_gpu() {
    let cluster = cuda_aware(2);
    for layout in ["cr", "rcc", "crr cr"] {
        cluster.exchange("", layout, "send");
    }
    // The file that we must empty is not there yet.
    let slow = ["sh", "-c", "sleep 2; exec \"$@\"", "sh"].map(Into::into).into();
    let c = [slow, cluster.c("exchange", &["send"])].concat();
    cluster.run("", "cr", &c, &this_test("messages::dials_real_ranks"));
}

/// An empty file stands in for the GPU's device, and only our rank sees it.
#[test]
#[ignore = "needs Open MPI"]
fn a_cuda_aware_build_is_refused_where_smcuda_cannot_be_left_out_unnoticed() {
    let cluster = cuda_aware(1);
    let (c, rust) = (cluster.c("exchange", &["send"]), this_test("messages::dials_real_ranks"));
    let words = ["smcuda", "--mca btl ^smcuda"];
    cluster.refuse("OMPI_MCA_pmix_base_async_modex=1", "cr", [&c, &rust], &words);
    let gpu = format!(
        "mount -t tmpfs tmpfs {0}; mkdir {0}/shm; mount --bind /dev/shm {0}/shm; \
         cp -a /dev/null /dev/urandom {0}; touch {0}/nvidiactl; mount --rbind {0} /dev",
        cluster.path("dev").display()
    );
    fs::create_dir(cluster.path("dev")).unwrap();
    let rust = with_mounts(&gpu, rust);
    cluster.refuse("", "rcc", [&c, &rust], &words);
    cluster.run("--mca btl ^smcuda", "rcc", &c, &rust);
    cluster.run("", "rr", &c, &rust);
}

#[test]
#[ignore = "needs Open MPI"]
fn addresses_on_demand_from_an_older_pmix() {
    cuda_aware(2).exchange("OMPI_MCA_pmix_base_collect_data=0", "c r", "send");
}

#[test]
#[ignore = "needs Open MPI"]
fn another_pml_is_refused_by_name_whoever_is_rank_0() {
    const UCX: &str = "--mca pml_ucx_tls any --mca pml_ucx_devices any";
    const LIBFABRIC: &str = "--mca mtl_ofi_provider_include tcp FI_PROVIDER=tcp";
    for cluster in Cluster::each(2) {
        // Debian's file leaves both out.
        let all = "--mca pml ^v --mca mtl ofi";
        let programs = [&cluster.c("exchange", &["send"]), &example("allreduce", &[])];
        for (options, name) in [(UCX, "\"ucx\""), (LIBFABRIC, "\"cm\"")] {
            let (options, words) =
                (format!("{all} {options}"), ["chose the pml", name, "--mca pml ob1"]);
            for layout in ["rc", "c r"] {
                cluster.refuse(&options, layout, programs, &words);
            }
            if cluster.is_v5 {
                // Rank 2 never reaches the fence, after which a real rank could end the job first.
                let script = r#"[ $PMIX_RANK = 2 ] && exec sleep 200; exec "$0" "$@""#;
                let late = [&["sh", "-c", script].map(Into::into)[..], programs[0]].concat();
                cluster.refuse(&options, "rr cc", [&late, programs[1]], &words);
                cluster.run(&options, "r rr", programs[0], programs[1]);
            } else {
                // There we speak within the second that the launcher gives us, unless starved.
                let job = finish(cluster.command(&options, "rr c", programs[0], programs[1]));
                let names_it =
                    ["chose the pml", "selected pml"].iter().any(|it| job.stderr.contains(it));
                assert!(job.code != Some(0) && names_it, "{}", job.stderr);
            }
        }
        cluster.refuse("--mca pml ucx,ob1", "rr", programs, &["\"ucx,ob1\"", "--mca pml ob1"]);
        cluster.exchange(&format!("--mca pml ob1,ucx {UCX}"), "rc", "send");
        cluster.exchange(&format!("--mca pml ^cm --mca pml_ucx_priority 5 {UCX}"), "r rc", "send");
        // UCX starts on a transport, but loses for want of a device.
        cluster.exchange("--mca pml ^cm --mca pml_ucx_tls any", "r c", "send");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_failing_ompi_info_is_refused_only_beside_a_real_rank() {
    for cluster in Cluster::each(2) {
        let broken = cluster.path("broken");
        fs::write(&broken, "#!/bin/sh\nexit 1\n").unwrap();
        fs::set_permissions(&broken, fs::Permissions::from_mode(0o755)).unwrap();
        let ompi_info = cluster.open_mpi.program("ompi_info");
        let script =
            format!("mount --bind {} $(command -v {})", broken.display(), ompi_info.display());
        let rust = with_mounts(&script, example("allreduce", &[]));
        let c = cluster.c("exchange", &["send"]);
        // The program has no logger, and `main` prints the error too.
        let words = ["accelwire: rank 0 cannot join", "rank 1 is Open MPI's", "ompi_info on PATH"];
        cluster.refuse("", "r c", [&c, &rust], &words);
        assert!(!cluster.run("", "r r", &c, &rust).stderr.contains("ompi_info"));
    }
}

/// 5.0 would use `han` on these hosts, and `op/avx` would saturate the first 32 sums.
#[test]
#[ignore = "needs Open MPI"]
fn our_ranks_alone_copy_nothing_from_real_ones() -> anyhow::Result<()> {
    if is_a_rank() {
        let mut rank = ompi::join()?;
        let mut sums = [200_u8; 33];
        rank.world().allreduce(&mut sums[..], Op::Sum)?;
        assert_eq!(sums, [200_u8.wrapping_mul(4); 33]);
        return Ok(rank.finalize()?);
    }
    let rust = this_test("releases::our_ranks_alone_copy_nothing_from_real_ones");
    for cluster in Cluster::each(2) {
        cluster.run("--mca coll_tuned_use_dynamic_rules 1", "rr rr", &rust, &rust);
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn joining_leaves_the_environment_alone() -> anyhow::Result<()> {
    if is_a_rank() {
        let before: Vec<_> = std::env::vars_os().collect();
        assert!(!before.iter().any(|(name, _)| name == "PMIX_MCA_psec"));
        ompi::join()?.finalize()?;
        assert!(std::env::vars_os().eq(before));
        return Ok(());
    }
    let rust = this_test("releases::joining_leaves_the_environment_alone");
    for cluster in Cluster::each(1) {
        // The library removes this one, and adds the other.
        cluster.run("PMIX_MCA_ptl=tcp", "rr", &rust, &rust);
    }
    Ok(())
}
