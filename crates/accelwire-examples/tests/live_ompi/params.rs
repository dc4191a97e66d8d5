//! We read parameter files as `ompi_info` does, however they were typed and saved.

use std::fs;

use accelwire::ompi::mca::{Installation, Params};

use crate::job::Cluster;

/// Each setting is there for a quirk of Open MPI's reader.
const USER_FILE: &str = concat!(
    "\u{feff}btl_tcp_port_min_v4 = 0x1000\r\n",
    "\r\n",
    "\tbtl_tcp_port_range_v4=010   \n",
    "btl_tcp_if_include = \"eth0, eth1\" # fast\n",
    "btl_tcp_eager_limit = 4k # small\n",
    "// btl_tcp_eager_limit = 1\n",
    "/* btl_tcp_eager_limit = 2\n",
    "btl_tcp_eager_limit = 3 */ btl_tcp_links = 2\n",
    "export OMPI_MCA_btl_tcp_links=3\n",
    "btl_tcp_links: 4\n",
    "BTL_TCP_LINKS = 5\n",
    "[btl] \u{e9}\n",
    "opal_btl_tcp_max_send_size = 1.5m\n",
    "btl_tcp_port_min_v6 = '3000'\n",
    "--mca btl_tcp_port_range_v6 '7' -x A=b -mca ompi_coll ^han\n",
    "pmix_base_async_modex = yes\n",
    "pmix_base_collect_data = False\n",
    "mpi_preconnect_all = 2\n",
    "btl_tcp_sndbuf = 1\n",
    "btl_tcp_rcvbuf = 1\n",
    "btl_tcp_latency = 1\n",
    "btl_tcp_bandwidth = 1\n",
    "# btl_tcp_rndv_eager_limit = 5000",
);

const NUMBERS: [&str; 13] = [
    "btl_tcp_port_min_v4",
    "btl_tcp_port_range_v4",
    "btl_tcp_port_min_v6",
    "btl_tcp_port_range_v6",
    "btl_tcp_eager_limit",
    "btl_tcp_rndv_eager_limit",
    "btl_tcp_max_send_size",
    "btl_tcp_links",
    "btl_tcp_sndbuf",
    "btl_tcp_rcvbuf",
    "btl_tcp_latency",
    "btl_tcp_bandwidth",
    "btl_tcp_exclusivity",
];

#[test]
#[ignore = "needs Open MPI"]
fn agree_with_ompi_info() {
    for cluster in Cluster::each(1) {
        let path = |name| cluster.path(name).to_str().unwrap().to_owned();
        fs::create_dir(path(".openmpi")).unwrap();
        for (name, text) in [
            (".openmpi/mca-params.conf", USER_FILE),
            ("openmpi-mca-params.conf", "btl_tcp_sndbuf = 9\nbtl_tcp_exclusivity = 9\n"),
            ("tune.conf", "-mca btl_tcp_rcvbuf 2 --mca btl_tcp_latency 2\n"),
            ("openmpi-mca-params-override.conf", "btl_tcp_bandwidth = 4\n"),
        ] {
            fs::write(path(name), text).unwrap();
        }
        let environment = [
            ("HOME", path("")),
            ("OPAL_SYSCONFDIR", path("")),
            ("OMPI_MCA_mca_base_envar_file_prefix", path("tune.conf")),
            ("OMPI_MCA_btl_tcp_latency", "3".into()),
            ("OMPI_MCA_btl_tcp_bandwidth", "3".into()),
        ];
        let mut ompi_info = cluster.hosts.command(0, cluster.open_mpi.program("ompi_info"));
        ompi_info.envs(environment.clone()).args(["--all", "--parsable"]);
        let output = String::from_utf8_lossy(&ompi_info.output().unwrap().stdout).into_owned();
        let theirs = |name: &str| {
            let key = format!(":param:{name}:value:");
            output.lines().find_map(|line| Some(line.split_once(&key)?.1)).expect(name)
        };

        let installation = Installation::from_ompi_info(&output).unwrap();
        let params = Params::read(environment, &installation, |path| fs::read(path).ok());
        let ours = |name| params.get(name).expect(name);
        for name in NUMBERS {
            assert_eq!(ours(name).number().to_string(), theirs(name), "{name}");
        }
        for name in ["btl_tcp_if_include", "coll"] {
            assert_eq!(ours(name).value, theirs(name), "{name}");
        }
        for (name, default) in [("pmix_base_async_modex", false), ("pmix_base_collect_data", true)]
        {
            assert_eq!(ours(name).flag().unwrap_or(default).to_string(), theirs(name), "{name}");
        }
        assert_eq!(theirs("mpi_preconnect_all"), "true");
        assert_eq!(ours("mpi_preconnect_mpi").flag(), Some(true));
    }
}
