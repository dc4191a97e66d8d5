//! Reading a job's MCA parameters, and what we then do. A live test compares with `ompi_info`.

use accelwire_core::ompi::collective::{self, Component};
use accelwire_core::ompi::mca::{Error, Fence, Installation, Interface, Params, Site};
use accelwire_core::ompi::wire::modex::{Address, Release};
use accelwire_core::ompi::{Dialect, Rank, endpoint};

const USER_FILE: &str = "/home/.openmpi/mca-params.conf";

/// Lines of what Debian's `ompi_info --all --parsable` prints.
const OMPI_INFO: &str = r#"ompi:version:full:4.1.4
path:sysconfdir:/etc/openmpi
path:pkgdatadir:/usr/share/openmpi
option:debug:no
mca:coll:tuned:version:"mca:2.1.0"
mca:coll:tuned:version:"component:4.1.4"
mca:coll:basic:version:"component:4.1.4"
mca:op:avx:param:op_avx_capabilities:value:SSE,SSE2,SSE3,SSE4.1,AVX,AVX2
"#;

fn read(environment: &[(&str, &str)], files: &[(&str, &str)]) -> Params {
    let installation = Installation::from_ompi_info(OMPI_INFO).unwrap();
    let environment = environment.iter().copied().chain([("HOME", "/home")]);
    let file = |path: &str| Some(files.iter().find(|file| file.0 == path)?.1.into());
    Params::read(environment, &installation, file)
}

fn value(params: &Params, name: &str) -> Option<String> {
    params.get(name).map(|param| param.value.clone())
}

/// A site whose `flags` are `NAME=VALUE`, with spaces between.
fn site_with(series: Release, flags: &str, installation: Installation) -> Result<Site, Error> {
    let flags = flags.split_whitespace().map(|flag| flag.split_once('=').unwrap());
    let environment = flags.map(|(name, value)| (format!("OMPI_MCA_{name}"), value));
    Site::new(series, Params::read(environment, &installation, |_| None), installation)
}

fn site(series: Release, flags: &str) -> Site {
    site_with(series, flags, Installation::default()).unwrap()
}

fn configured(site: &Site, hosts: &[u32]) -> endpoint::Config {
    let mut config = endpoint::Config::default();
    site.configure(&mut config, hosts);
    config
}

fn interfaces() -> Vec<Interface> {
    let host = [
        ("lo", "127.0.0.1"),
        ("docker0", "172.17.0.1"),
        ("eth0", "10.0.0.5"),
        ("lo", "::1"),
        ("eth0", "fe80::5"),
        ("eth0", "fd00::5"),
    ];
    let interface = |(name, ip): (&str, &str)| {
        let index = ["lo", "docker0", "eth0"].iter().position(|each| *each == name).unwrap();
        Interface::new(name, index as u32, ip.parse().unwrap(), 24)
    };
    host.map(interface).into()
}

fn published(flags: &str, listening: &[&str], one_host: bool) -> String {
    let site = site(Release::V4_1, flags);
    let usable = site.usable_addresses(&interfaces(), one_host).unwrap();
    let listening: Vec<_> = listening.iter().map(|socket| socket.parse().unwrap()).collect();
    let addresses = site.addresses_to_publish(&listening, &usable);
    addresses.iter().map(|address| address.socket.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_source_beats_the_next() {
    let files = [
        ("/etc/openmpi/openmpi-mca-params-override.conf", "a=1"),
        ("./job.conf", "-mca a 3 -mca b 3 -mca c 3"),
        (USER_FILE, "a=4\nb=4\nc=4\nd=0\nd=4\n"),
        ("/etc/openmpi/openmpi-mca-params.conf", "a=5\nb=5\nc=5\nd=5\ne=5\n"),
        ("/home/other.conf", "d=6"),
    ];
    let values = |extra| {
        let tune = ("OMPI_MCA_mca_base_envar_file_prefix", "job.conf");
        let params = read(&[("OMPI_MCA_a", "2"), ("OMPI_MCA_b", "2"), tune, extra], &files);
        ["a", "b", "c", "d", "e"].map(|name| value(&params, name).unwrap_or("-".into())).concat()
    };
    assert_eq!(values(("TERM", "xterm")), "12345");
    assert_eq!(values(("OPAL_USER_PARAMS_GIVEN", "1")), "12355");
    assert_eq!(values(("OMPI_MCA_mca_base_param_files", "~/other.conf")), "1236-");
    assert_eq!(values(("OMPI_MCA_mca_base_param_files", "none")), "22---");
}

#[test]
fn a_file_gives_the_same_numbers_however_it_was_saved() {
    for text in [
        "btl_tcp_max_send_size=16384",
        "\u{feff}# Ours\r\n\r\nbtl_tcp_max_send_size = 16384\r\n",
        "\u{feff}btl_tcp_max_send_size\t=\t16k  # was 128k\n",
        "/* a\nb = 1 */\n  opal_btl_tcp_max_send_size = 0x4000 \n// btl_tcp_max_send_size = 1\n",
        "-x A=1 --mca btl_tcp_max_send_size '040000'\n",
    ] {
        let params = read(&[], &[(USER_FILE, text)]);
        assert_eq!(params.get("btl_tcp_max_send_size").unwrap().number(), 16384, "{text:?}");
        assert_eq!(params.iter().count(), 1, "{text:?}");
    }
}

#[test]
fn what_open_mpi_misreads_is_named_with_its_cause() {
    for (text, cause) in [
        ("\npml = ob1\r\n", "Unix line ends"),
        ("\npml = \"ob1\"\n", "keeps the quotes"),
        ("\npml = ob1 # ours\n", "keeps the comment"),
        ("\npml = cm, ob1\n", "keeps the spaces"),
        ("\npml =\u{a0}ob1\n", "keeps the no-break space"),
    ] {
        let params = read(&[], &[(USER_FILE, text)]);
        assert!(params.warnings().any(|warning| warning.contains(cause)));
        let error = Site::new(Release::V4_1, params, Installation::default()).unwrap_err();
        let message = error.to_string();
        assert!(message.contains(cause) && message.contains("line 2 of"), "{message}");
        assert!(!message.contains('\r'));
    }
    let utf16: String = "pml = ob1\n".chars().flat_map(|c| [c, '\0']).collect();
    for text in ["pml: ob1\n", "export OMPI_MCA_pml=ob1\n", &utf16] {
        let params = read(&[], &[(USER_FILE, text)]);
        assert_eq!(params.iter().count(), 0);
        assert!(params.warnings().next().unwrap().starts_with("line 1 of"));
    }
}

#[test]
fn fences_follow_the_start_up_parameters() {
    use Fence::{Barrier, Collect};
    let on_demand = "pmix_base_async_modex=1 pmix_base_collect_data=0";
    for (flags, v4, v5) in [
        ("", &[Collect, Barrier][..], &[Collect, Barrier, Collect, Barrier][..]),
        ("pmix_base_collect_data=no", &[Barrier; 2], &[Barrier; 4]),
        ("pmix_base_async_modex=true", &[Collect], &[Barrier; 2]),
        (on_demand, &[Barrier], &[Barrier; 2]),
        (&format!("{on_demand} async_mpi_init=1"), &[], &[]),
    ] {
        assert_eq!(site(Release::V4_1, flags).init_fences(), v4);
        assert_eq!(site(Release::V5_0, flags).init_fences(), v5);
    }
    assert_eq!(site(Release::V4_1, "async_mpi_finalize=1").finalize_fence(), None);
    let rounds = site(Release::V4_1, "mpi_preconnect_all=1").preconnections(Rank(1), 5);
    assert!(rounds.map(|(to, from)| (to.rank.0, from.rank.0)).eq([(2, 0), (3, 4)]));
}

#[test]
fn a_refusal_gives_the_flag_that_helps() {
    for (flags, remedy) in [
        ("pml=^ob1", "--mca pml ob1"),
        ("btl=self,uct", "--mca btl self,sm,tcp"),
        ("btl_tcp_eager_limit=8", "--mca btl_tcp_eager_limit 64k"),
        ("async_mpi_init=1", "--mca async_mpi_init 0"),
        ("mpi_ft_enable=true", "--with-ft"),
        ("vprotocol=pessimist", "--mca vprotocol ^pessimist"),
    ] {
        let error = site_with(Release::V5_0, flags, Installation::default()).unwrap_err();
        assert!(error.to_string().contains(remedy), "{error}");
    }
    site(Release::V4_1, "pml=^ucx btl=^uct,openib,ofi mpi_ft_enable=1 async_mpi_init=0");

    let forced = read(&[], &[("/etc/openmpi/openmpi-mca-params-override.conf", "pml=ucx")]);
    let error = Site::new(Release::V4_1, forced, Installation::default()).unwrap_err();
    assert!(error.to_string().contains("; set pml to ob1 in \"/etc/openmpi/"));
}

#[test]
fn the_release_and_the_build_are_checked() {
    let release = |series, version: &str| {
        let mut installation = Installation::default();
        installation.version = Some(version.into());
        site_with(series, "", installation).map(|site| configured(&site, &[0]).collective.release)
    };
    assert_eq!(release(Release::V4_1, "4.1.7rc1"), Ok(collective::Release::new(4, 1, Some(7))));
    assert!(release(Release::V4_1, "4.0.5").unwrap_err().to_string().contains("4.0.5"));
    assert!(release(Release::V5_0, "6.0.0").is_err() && release(Release::V5_0, "").is_err());

    let mut build = Installation::default();
    build.debug = true;
    let config = configured(&site_with(Release::V5_0, "", build.clone()).unwrap(), &[0]);
    assert!(matches!(config.dialect, Dialect::Ob1(layout) if layout.padded));
    build.heterogeneous = true;
    assert_eq!(site_with(Release::V5_0, "", build).unwrap_err(), Error::HeterogeneousBuild);
}

#[test]
fn ports_stay_in_range() {
    let ports = |flags| site(Release::V4_1, flags).ports([0; 4].into());
    assert_eq!(ports(""), 1024..=65535);
    assert_eq!(ports("btl_tcp_port_min_v4=65530 btl_tcp_port_range_v4=100"), 65530..=65535);
    assert_eq!(ports("btl_tcp_port_min_v4=70000 btl_tcp_port_range_v4=2"), 1024..=1025);
}

#[test]
fn publishes_every_address_that_the_job_can_use() {
    const ANYWHERE: [&str; 2] = ["0.0.0.0:4", "[::]:6"];
    assert_eq!(published("", &ANYWHERE, true), "127.0.0.1:4 172.17.0.1:4 10.0.0.5:4");
    assert_eq!(published("", &["10.0.0.5:4"], true), "10.0.0.5:4");
    assert_eq!(published("", &["127.0.0.1:4"], false), "");
    assert_eq!(published("", &["[::]:6"], false), "[fd00::5]:6");
    assert_eq!(published("btl_tcp_disable_family=4", &ANYWHERE, true), "[::1]:6 [fd00::5]:6");
    for (flags, expected) in [
        ("", "172.17.0.1:4 10.0.0.5:4"),
        ("btl_tcp_if_include=lo,eth0", "10.0.0.5:4"),
        ("btl_tcp_if_include=10.9.9.9/8", "10.0.0.5:4"),
        ("btl_tcp_if_include=192.168.0.0/16", "172.17.0.1:4 10.0.0.5:4"),
        ("btl_tcp_if_exclude=docker", "10.0.0.5:4"),
        ("btl_tcp_if_exclude=127.0.0.1/8,10.0.0.0/24", "172.17.0.1:4"),
    ] {
        assert_eq!(published(flags, &ANYWHERE, false), expected, "{flags}");
    }
    let error = site(Release::V4_1, "btl_tcp_if_include=eth").usable_addresses(&interfaces(), true);
    assert!(error.unwrap_err().to_string().contains("btl_tcp_if_include = \"eth\""));
}

#[test]
fn an_interface_with_two_addresses_is_known_by_one() {
    let mut interfaces = interfaces().split_off(2);
    let Interface { name, index, .. } = &interfaces[0];
    interfaces.push(Interface::new(name, *index, [10, 0, 9, 9].into(), 24));
    for (series, expected) in [(Release::V4_1, "10.0.9.9:4"), (Release::V5_0, "10.0.0.5:4")] {
        let site = site(series, "");
        let usable = site.usable_addresses(&interfaces, false).unwrap();
        let published = site.addresses_to_publish(&["0.0.0.0:4".parse().unwrap()], &usable);
        assert!(published.iter().map(|address| address.socket.to_string()).eq([expected]));
    }
    let ours: Vec<_> = interfaces.iter().map(|interface| interface.ip).collect();
    assert_eq!(Site::nearest_address(&ours, [10, 0, 9, 1].into()), Some([10, 0, 9, 9].into()));
}

#[test]
fn dials_a_shared_network_before_a_private_bridge() {
    let ours = site(Release::V4_1, "").usable_addresses(&interfaces(), false).unwrap();
    let theirs = ["127.0.0.1:1", "192.168.9.6:1", "172.17.0.1:1", "10.0.0.6:1", "10.0.0.6:1"]
        .map(|socket| Address { socket: socket.parse().unwrap(), ..ours[0] });
    assert_eq!(Site::dialing_order(&theirs, &ours), [3, 2, 1, 0].map(|n| theirs[n].socket));
}

#[test]
fn collectives_follow_the_component_that_the_real_ranks_choose() {
    for (series, flags, component, has_han) in [
        (Release::V4_1, "", Component::Tuned, false),
        (Release::V5_0, "", Component::Tuned, true),
        (Release::V5_0, "coll=^han,hcoll coll_han_reproducible=1", Component::Tuned, false),
        (Release::V5_0, "coll_han_priority=0 coll_tuned_priority=30", Component::Tuned, false),
        (Release::V5_0, "coll_tuned_bcast_algorithm=3", Component::Tuned, true),
        (Release::V5_0, "coll=basic,libnbc,self coll_tuned_priority=9", Component::Basic, false),
        (Release::V4_1, "coll=^tuned", Component::Basic, false),
    ] {
        let config = configured(&site(series, flags), &[0, 1]).collective;
        let found = (config.component, config.han, config.refusal);
        assert_eq!(found, (component, has_han, None), "{flags}");
    }
    let installation = Installation::from_ompi_info(OMPI_INFO).unwrap();
    for (flags, avx) in [("", true), ("op=^avx", false), ("op_avx_support=0", false)] {
        let site = site_with(Release::V4_1, flags, installation.clone()).unwrap();
        assert_eq!(configured(&site, &[0]).collective.avx_reductions, avx);
    }
}

#[test]
fn other_collectives_are_refused_only_when_called() {
    let mut installation = Installation::default();
    installation.components.extend(["coll_hcoll", "coll_ucc"].map(String::from));
    for (flags, words) in [
        (
            "coll_tuned_use_dynamic_rules=1 coll_tuned_bcast_algorithm=3",
            "0, which turns off coll_tuned_bcast_",
        ),
        ("coll=sm,basic,libnbc,self", "--mca coll tuned,basic,libnbc,self"),
        ("coll_adapt_priority=100", "--mca coll_adapt_priority 0"),
        ("coll_basic_priority=100", "--mca coll_basic_priority 10"),
        ("coll=^tuned coll_basic_crossover=8", "--mca coll_basic_crossover 4"),
        ("coll_sync_barrier_before=100", "--mca coll_sync_barrier_before 0"),
        ("coll_libnbc_iallreduce_algorithm=ring", "--mca coll_libnbc_iallreduce_algorithm 0"),
        ("coll_han_use_dynamic_file_rules=1", "--mca coll ^han"),
        ("coll_ucc_enable=1", "--mca coll_ucc_enable 0"),
        ("coll=^han", "--mca coll ^hcoll,han"),
    ] {
        let site = site_with(Release::V5_0, flags, installation.clone()).unwrap();
        let refusal = configured(&site, &[0, 1]).collective.refusal.expect(flags);
        assert!(refusal.contains(words), "{refusal}");
    }
}

/// A site whose Open MPI has UCX, libfabric and `smcuda`, with `flags` as in [`site_with`].
fn site_with_rivals(flags: &str) -> Site {
    let mut installation = Installation::default();
    for file in ["mca_pml_ucx.so", "mca_pml_cm.so", "mca_mtl_ofi.so", "mca_btl_smcuda.so", "x.la"] {
        installation.add_component_file(file);
    }
    site_with(Release::V5_0, flags, installation).unwrap()
}

#[test]
fn another_pml_is_known_by_what_a_real_rank_has_started() {
    for (flags, key, driver, outcome) in [
        ("", "btl.tcp.5.0", "mlx5_core", "Ok(None)"),
        ("", "pml.ucx.5.0", "mlx5_core", "name: \"ucx\""),
        ("", "pml.ucx.5.0", "hfi1", "should lose to ob1"),
        ("pml_ucx_devices=efa,hfi*", "pml.ucx.5.0", "hfi1", "name: \"ucx\""),
        ("pml_ucx_priority=5", "pml.ucx.5.0", "mlx5_core", "should lose to ob1"),
        ("", "mtl.ofi.5.0", "", "name: \"cm\""),
        ("pml_ob1_priority=26", "mtl.ofi.5.0", "", "Ok(None)"),
        ("", "pml.base.2.0", "", "name: \"yalla\""),
    ] {
        let published = |asked: &str| (asked == key).then(|| b"yalla\0".to_vec());
        let checked = site_with_rivals(flags).check_pml(Rank(1), published, &[driver.into()]);
        assert!(format!("{checked:?}").contains(outcome), "{flags} {key}: {checked:?}");
    }
    for (flags, may) in [("", true), ("pml=ob1,ucx", false), ("pml=^ucx mtl=^ofi", false)] {
        assert_eq!(site_with_rivals(flags).may_choose_another_pml(), may, "{flags}");
    }
    let error = site_with(Release::V5_0, "pml=ucx,ob1", Installation::default()).unwrap_err();
    assert!(error.to_string().ends_with("--mca pml ob1"), "{error}");
}

#[test]
fn advice_keeps_the_rest_of_a_choice_and_fits_the_launcher() {
    for (flags, advice) in [
        ("", "--mca btl ^smcuda,"),
        ("btl=^openib", "--mca btl ^smcuda,openib,"),
        ("btl=self,smcuda,tcp", "--mca btl self,tcp,"),
    ] {
        let refusal = site_with_rivals(flags).smcuda_refusal(Rank(0)).to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
    let under_srun = read(&[("PMIX_NAMESPACE", "slurm.pmix.2.0")], &[]);
    assert_eq!(under_srun.advice("pml", "ob1"), "set OMPI_MCA_pml=ob1 for srun");
}

#[test]
fn job_numbers_under_slurm_are_those_of_real_ranks() {
    let numbers = [Release::V4_1, Release::V5_0].map(|it| it.job_under_slurm("slurm.pmix.2.0"));
    assert_eq!(numbers, [0x8dc2_4f0b, 0x42c9_0000]);
}

#[test]
fn a_job_keeps_our_own_settings_for_collectives() {
    let mut site = site(Release::V5_0, "coll_tuned_use_dynamic_rules=1");
    let mut config = endpoint::Config::default();
    config.collective.max_kept_bytes = 7;
    site.configure(&mut config, &[0, 0, 2]);
    assert!(config.collective.refusal.is_some() && config.collective.max_kept_bytes == 7);

    site.set_real_ranks(false);
    let alone = configured(&site, &[0, 0, 2]).collective;
    assert!(alone.refusal.is_none() && !alone.avx_reductions);
}

#[test]
fn shared_memory_follows_the_site() {
    let shared = |release, flags, xpmem| site(release, flags).shared_memory(xpmem);
    for flags in ["btl=self,tcp", "btl=^sm", "btl=^vader", "btl_sm_exclusivity=0"] {
        assert_eq!(shared(Release::V5_0, flags, false), Ok(None), "{flags}");
    }
    let flags = "btl=self,vader btl_vader_fbox_size=8k btl_vader_eager_limit=4k smsc=^cma";
    let config = shared(Release::V5_0, flags, false).unwrap().unwrap();
    assert_eq!((config.fbox_size, config.eager_limit, config.single_copy), (8192, 65_536, false));
    let refusal = shared(Release::V4_1, "btl=^uct", true).unwrap_err();
    assert!(refusal.ends_with("--mca btl_vader_single_copy_mechanism cma"), "{refusal}");
    assert!(shared(Release::V4_1, "btl_vader_single_copy_mechanism=cma", true).unwrap().is_some());
}
