//! Makes each fault afresh on several hosts, and checks that healthy jobs have no finding.

use accelwire_testkit::ompi::mpirun::{Hosts, OpenMpi};
use serde_json::{Value, json};

use crate::job::Job;

/// Two hosts, of which the second applies `rules` to what comes in from the first.
fn behind_firewall(rules: &[&str]) -> Hosts {
    let hosts = Hosts::new(2);
    hosts.run(1, "nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }'");
    rules.iter().for_each(|rule| hosts.run(1, &format!("nft add rule ip t c iif eth0 {rule}")));
    hosts
}

fn host_of(finding: &Value) -> &str {
    finding["address"].as_str().unwrap().split(':').next().unwrap()
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn a_firewall_drops_or_rejects_the_syns() {
    for (open_mpi, verdict) in OpenMpi::both().iter().zip(["reject", "drop"]) {
        let hosts = behind_firewall(&[&format!("tcp dport 1024-1279 {verdict}")]);
        let found =
            Job::start(hosts, open_mpi, &[0, 0, 1], "", "one-way 2 4").finding("connect_failed");
        assert_eq!(found["address"], "10.1.0.2:1024");
    }
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn a_nat_rewrites_the_dialers_address() {
    let hosts = Hosts::new(2);
    hosts.run(
        0,
        "ip address add 10.1.0.77/32 dev lo
         nft 'add table ip t; add chain ip t c { type nat hook postrouting priority 100; }'
         nft add rule ip t c oif eth0 tcp dport 1024-1279 snat to 10.1.0.77",
    );
    let options = "--mca btl_tcp_if_include eth0";
    let found = Job::start(hosts, &OpenMpi::on_path(), &[0, 1], options, "one-way 1 4")
        .finding("hello_refused");
    assert_eq!(host_of(&found), "10.1.0.2");
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn every_host_has_the_same_docker_bridge() {
    let hosts = Hosts::new(2);
    let bridge = "ip link add docker0 up type veth peer name inner; ip link set inner up
                  ip address add 172.17.0.1/16 dev docker0";
    (0..2).for_each(|host| hosts.run(host, bridge));
    let options = "--mca oob_tcp_if_include eth0 --mca btl_tcp_if_include docker0";
    let found = Job::start(hosts, &OpenMpi::on_path(), &[0, 0, 1, 1], options, "ring 0 4")
        .finding("hello_refused");
    assert_eq!(host_of(&found), "172.17.0.1");
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn large_packets_are_lost() {
    let hosts = behind_firewall(&["tcp dport 1024-1279 meta length gt 1000 drop"]);
    let found =
        Job::start(hosts, &OpenMpi::v5(), &[0, 1], "", "one-way 1 20000").finding("unacknowledged");
    assert!(host_of(&found) == "10.1.0.2" && found["evidence"].as_str().unwrap().contains("MTU"));
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn a_rank_never_enters_mpi_again() {
    let job =
        Job::start(Hosts::new(2), &OpenMpi::on_path(), &[0, 0, 0, 1], "", "asleep 3 4 allreduce");
    let found = job.finding("hello_unanswered");
    assert_eq!((host_of(&found), &found["ranks"]), ("10.1.0.2", &json!([3])));
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn the_program_is_at_fault() {
    let [v4, v5] = OpenMpi::both();
    for (open_mpi, places, case, kind, rank) in [
        (&v4, &[0, 0, 1, 1, 1, 2, 2][..], "skip 4 40000 allreduce", "absent_from_collective", 4),
        (&v5, &[0, 0, 0, 1, 1, 1], "skip 5 4 barrier", "absent_from_collective", 5),
        (&v5, &[0, 1, 2], "stopped 1 4 allgather", "absent_from_collective", 1),
        (&v4, &[0, 1, 0, 1, 0], "mismatch 3 4 allreduce bcast", "collective_mismatch", 3),
        (&v4, &[0, 0, 1, 1, 1], "killed 2 4 allreduce", "rank_left", 2),
        (&v5, &[0, 1, 1], "flood 2 8000", "not_reading", 2),
        (&v4, &[0, 1, 1], "send-send 2 1000000", "stalled_send", 2),
    ] {
        let found = Job::start(Hosts::new(3), open_mpi, places, "", case).finding(kind);
        assert!(found["ranks"].as_array().unwrap().contains(&json!(rank)), "{case}: {found}");
    }
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn healthy_jobs_have_no_finding() {
    let [v4, v5] = OpenMpi::both();
    for (open_mpi, ranks, networks, case) in [
        (&v4, 19, 1, "healthy 0 9000"),
        (&v5, 19, 1, "healthy 0 9000"),
        (&v4, 5, 2, "healthy 0 200000"),
        (&v5, 3, 1, "one-sided 0 200000"),
    ] {
        let mut hosts = Hosts::new(3);
        (1..networks).for_each(|_| hosts.add_network());
        let places: Vec<_> = (0..ranks).map(|rank| rank * 3 / ranks).collect();
        Job::start(hosts, open_mpi, &places, "", case).assert_healthy(ranks);
    }
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn ctrl_c_on_a_busy_job_is_no_finding() {
    // 4.1 ends rank 0, which is alone on `mpirun`'s host, a second before the others.
    for open_mpi in OpenMpi::both() {
        for report in Job::start(Hosts::new(2), &open_mpi, &[0, 1, 1], "", "busy 0 4").interrupt() {
            assert!(report.objects("finding").is_empty(), "{:?}", report.objects("finding"));
        }
    }
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn with_shared_memory_the_job_is_partly_out_of_view() {
    let (options, case) = ("--mca btl tcp,vader,self", "skip 2 4 allreduce");
    for report in
        Job::start(Hosts::new(2), &OpenMpi::on_path(), &[0, 0, 1, 1], options, case).interrupt()
    {
        assert!(report.objects("summary")[0]["out_of_view"][0].is_object());
        assert_eq!(report.objects("finding")[0]["ranks"], json!([]));
    }
}
