//! Jobs on two hosts whose site has MCA parameters set. Each is obeyed, or refused by name.

use std::fs;

use crate::job::{Cluster, example};

const SMALL_FRAMES: &str = "
    btl_tcp_max_send_size = 16k
    btl_tcp_eager_limit = 4096
    btl_tcp_rndv_eager_limit = 4096
";

/// Makes the second host drop each new connection that `rule` fits. Its daemon only dials out.
fn firewall(cluster: &Cluster, rule: &str) {
    let script = format!(
        "nft add table inet firewall
         nft add chain inet firewall input '{{ type filter hook input priority 0; }}'
         nft add rule inet firewall input iifname != lo 'tcp flags & (syn | ack) == syn' {rule} drop"
    );
    cluster.hosts.run(1, &script);
}

fn write(cluster: &Cluster, name: &str, text: &str) {
    fs::create_dir_all(cluster.path(name).parent().unwrap()).unwrap();
    fs::write(cluster.path(name), text).unwrap();
}

fn refused_at_once(cluster: &Cluster, options: &str, words: &[&str]) {
    let (c, rust) = (cluster.c("echo_client", &["0", "1"]), example("echo_rank", &[]));
    cluster.refuse(options, "c r", [&c, &rust], words);
}

#[test]
#[ignore = "needs Open MPI"]
fn ports_behind_a_firewall() {
    const PORTS: &str = "--mca btl_tcp_port_min_v4 20000 --mca btl_tcp_port_range_v4";
    for cluster in Cluster::each(2) {
        firewall(&cluster, "tcp dport != 20000-20001");
        cluster.echo(&format!("{PORTS} 2"), "c cr", 0);
        let rust = example("echo_rank", &[]);
        let words = ["from 20000 to 20000", "btl_tcp_port_range_v4"];
        cluster.refuse(&format!("{PORTS} 1"), "rr", [&rust, &rust], &words);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn one_of_two_networks() {
    for mut cluster in Cluster::each(2) {
        cluster.hosts.add_network();
        firewall(&cluster, "iifname eth0");
        for choice in
            ["include eth1", "include 10.2.0.0/24", "exclude lo,eth0", "exclude lo,10.1.0.0/16"]
        {
            let options = format!("--mca btl_tcp_if_{choice} RUST_LOG=accelwire_pmix=debug");
            let log = cluster.echo(&options, "c r", 0).stderr;
            assert!(log.contains("10.2.0.2:") && !log.contains("10.1.0.2:"), "{choice}: {log}");
        }
        cluster.exchange("--mca btl_tcp_if_include eth1", "r c", "receive");
        refused_at_once(
            &cluster,
            "--mca btl_tcp_if_include ib0",
            &["btl_tcp_if_include = \"ib0\""],
        );
    }
}

/// A real rank drops a connection that does not come from an address which we have published.
#[test]
#[ignore = "needs Open MPI"]
fn the_second_of_two_interfaces_in_one_subnet() {
    for mut cluster in Cluster::each(2) {
        cluster.hosts.add_network();
        for host in 0..2 {
            let script =
                format!("ip address flush dev eth1; ip address add 10.1.0.10{host}/24 dev eth1");
            cluster.hosts.run(host, &script);
        }
        // 5.0 itself cannot use an interface that the routing table does not lead through.
        if !cluster.is_v5 {
            cluster.exchange("--mca btl_tcp_if_include eth1", "r c", "receive");
        }
        // And a second address on one interface.
        cluster.hosts.run(0, "ip address add 10.1.0.9/24 dev eth0");
        cluster.exchange("--mca btl_tcp_if_include eth0", "r c", "receive");
    }
}

/// A frame above a real rank's `btl_tcp_max_send_size` would crash it.
#[test]
#[ignore = "needs Open MPI"]
fn small_frames_from_each_source_of_parameters() {
    for cluster in Cluster::each(2) {
        let flags = SMALL_FRAMES.replace("btl_", "--mca btl_").replace('=', "");
        cluster.echo(&flags, "c r", 500);

        write(&cluster, "job.conf", SMALL_FRAMES);
        cluster.echo(&format!("--tune {}", cluster.path("job.conf").display()), "c r", 0);

        // Without Debian's own file, 4.1 would choose other transports.
        let etc = cluster.path("etc");
        let moved_etc =
            format!("OPAL_SYSCONFDIR={} --mca pml ob1 --mca btl tcp,self", etc.display());
        write(&cluster, "etc/openmpi-mca-params.conf", SMALL_FRAMES);
        cluster.echo(&moved_etc, "c r", 0);

        write(&cluster, "etc/openmpi-mca-params-override.conf", SMALL_FRAMES);
        cluster.echo(&format!("{moved_etc} --mca btl_tcp_max_send_size 128k"), "c r", 0);

        // As Notepad saves it.
        let notepad = format!("\u{feff}{}", SMALL_FRAMES.trim().replace('\n', "\r\n"));
        write(&cluster, ".openmpi/mca-params.conf", &notepad);
        cluster.echo("", "c r", 0);
    }
}

/// These go through the environment, because 5.0 hands `--mca pmix_*` to PMIx and not to the ranks.
#[test]
#[ignore = "needs Open MPI"]
fn other_ways_to_start_and_finish() {
    const ASYNC: &str = "pmix_base_async_modex=1";
    const ON_DEMAND: &str = "pmix_base_collect_data=0";
    for cluster in Cluster::each(2) {
        for params in [
            &[ASYNC][..],
            &[ON_DEMAND],
            &[ASYNC, ON_DEMAND],
            &[ASYNC, "async_mpi_init=true"],
            &[ASYNC, ON_DEMAND, "async_mpi_init=1", "async_mpi_finalize=1"],
            &["async_mpi_finalize=yes"],
            &["mpi_preconnect_all=1"],
        ] {
            let options: String = params.iter().map(|param| format!("OMPI_MCA_{param} ")).collect();
            cluster.exchange(&options, "c rc", "send");
        }
        cluster.exchange("--mca pmix_base_async_modex 1", "r c", "receive");
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn what_we_cannot_do_is_refused_with_the_flag_that_helps() {
    for cluster in Cluster::each(2) {
        refused_at_once(&cluster, "--mca async_mpi_init 1", &["--mca async_mpi_init 0"]);
        // A real rank that finds no such component may end the job before we have spoken.
        let rust = example("echo_rank", &[]);
        cluster.refuse("--mca pml ucx", "r r", [&rust, &rust], &["\"ucx\"", "--mca pml ob1"]);
        refused_at_once(&cluster, "--mca btl ^tcp", &["btl = \"^tcp\"", "--mca btl self,"]);
        if cluster.is_v5 {
            refused_at_once(&cluster, "--with-ft ulfm", &["mpi_ft_enable", "--with-ft"]);
            let next_release = ["env".into(), "OMPI_VERSION=6.0.0".into(), rust[0].clone()].into();
            let c = cluster.c("echo_client", &["0", "1"]);
            cluster.refuse("", "c r", [&c, &next_release], &["6.0.0", "4.1 or 5.0"]);
        }
    }
}
