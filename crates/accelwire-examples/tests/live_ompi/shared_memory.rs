//! Shared memory beside real ranks. The other tests use it too, wherever ranks share a host.

use std::fs;

use crate::job::{Cluster, Program, example, finish, this_test};

/// Makes every connection to a rank fail, and gives the option that puts the ranks on those ports.
fn forbid_tcp(cluster: &Cluster) -> &'static str {
    let chain = "nft 'add table inet t; add chain inet t c { type filter hook output priority 0; }";
    cluster.hosts.run(0, &format!("{chain}; add rule inet t c tcp dport 20000-20099 reject'"));
    "--mca btl_tcp_port_min_v4 20000 --mca btl_tcp_port_range_v4 100"
}

/// `program` after the shell commands in `script`, which see mounts of their own.
fn after(script: &str, program: Program) -> Program {
    let script = format!("{script}\nexec \"$@\"");
    ["unshare", "-m", "sh", "-ec", &script, "sh"]
        .into_iter()
        .map(Into::into)
        .chain(program)
        .collect()
}

#[test]
#[ignore = "needs Open MPI"]
fn no_rank_of_the_host_opens_a_connection_with_ours_first_middle_or_last() {
    for cluster in Cluster::each(1) {
        let options = forbid_tcp(&cluster);
        for layout in ["rcc", "crrc", "ccr"] {
            cluster.exchange(options, layout, "send");
        }
        cluster.echo(options, "crc", 2000);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_job_on_one_host_needs_no_tcp_and_no_network() {
    for cluster in Cluster::each(1) {
        cluster.exchange("--mca btl self,vader", "rc", "send");
        let [c, rust] = [cluster.c("exchange", &["send"]), this_test("messages::dials_real_ranks")];
        let mut mpirun = cluster.hosts.mpirun(&cluster.open_mpi);
        mpirun.args(["-np", "1"]).args(c).args([":", "-np", "1"]).args(rust);
        cluster.hosts.run(0, "ip link delete eth0");
        let job = finish(mpirun);
        assert_eq!(job.stdout.matches("exchanged").count(), 2, "{}", job.stderr);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn the_sites_settings_are_obeyed() {
    for cluster in Cluster::each(1) {
        cluster.exchange("--mca btl self,tcp", "crc", "send");
        let ports = forbid_tcp(&cluster);
        let (btl, no_copies) = match cluster.is_v5 {
            true => ("btl_sm", "smsc ^cma"),
            false => ("btl_vader", "btl_vader_single_copy_mechanism none"),
        };
        cluster.echo(&format!("{ports} --mca {no_copies} --mca {btl}_fbox_size 1000"), "cr", 2000);
        let late = format!("{ports} --mca pmix_base_async_modex 1 --mca {btl}_fbox_max 0");
        cluster.exchange(&late, "crr", "send");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn with_a_full_or_a_private_dev_shm_the_host_uses_tcp_and_says_why() {
    for cluster in Cluster::each(1) {
        for (size, reason) in
            [("64k", "No space left"), ("64m", "cannot open the segment of rank 0")]
        {
            let mount = format!("mount -t tmpfs -o size={size} none /dev/shm");
            let rust = after(&mount, this_test("messages::dials_real_ranks"));
            let job = cluster.run("", "crc", &cluster.c("exchange", &["send"]), &rust);
            assert_eq!(job.stdout.matches("exchanged").count(), 3);
            assert!(job.stderr.contains(reason), "{}", job.stderr);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn no_segment_is_left_after_a_kill_during_or_after_mpi_init() {
    for cluster in Cluster::each(1) {
        let folder = cluster.path("segments");
        fs::create_dir(&folder).unwrap();
        let options = format!("OMPI_MCA_btl_vader_backing_directory={}", folder.display());
        let named = format!("until ls {} | grep -q accelwire", folder.display());
        let deleted = "until grep -q 'accelwire_segment.*deleted' /proc/$$/maps".to_owned();
        let idle = cluster.c("exchange", &["receive"]);
        for (until, other) in [(named, vec!["sleep".into(), "200".into()]), (deleted, idle)] {
            let killer = format!("({until}; do sleep 0.1; done; sleep 1; kill -9 $$) &");
            let rust = after(&killer, example("echo_rank", &[]));
            let job = finish(cluster.command(&options, "cr", &other, &rust));
            assert!(job.code != Some(0) && !job.stderr.contains("time limit"), "{}", job.stderr);
            let left = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name());
            assert_eq!(left.filter(|name| name.to_string_lossy().starts_with("accel")).count(), 0);
        }
    }
}
