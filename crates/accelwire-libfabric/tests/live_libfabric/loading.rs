//! Finding the library and a provider.

use accelwire_libfabric::{LoadError, Provider};

#[test]
#[ignore = "needs libfabric"]
fn a_missing_provider_is_named_beside_those_that_would_do() {
    for missing in ["nonesuch", "", "a\0b", "shm", "efa"] {
        let error = Provider::load(missing).unwrap_err();
        let LoadError::Provider { name, available, .. } = &error else { panic!("{error}") };
        assert!(name == missing && available.iter().any(|name| name == "tcp;ofi_rxm"), "{error}");
        assert_eq!(error.to_string().contains("EFA installer"), missing == "efa");
    }
}

#[test]
#[ignore = "needs libfabric"]
fn loading_leaves_the_signal_handlers_alone() {
    Provider::load("sockets").unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    let caught = u64::from_str_radix(caught.trim(), 16).unwrap();
    let (sigint, sigterm) = (1 << 1, 1 << 14);
    assert_eq!(caught & (sigint | sigterm), 0);
}

#[test]
#[ignore = "needs libfabric"]
fn the_library_is_the_one_that_the_run_is_meant_for() {
    Provider::load("sockets").unwrap();
    let prefix = std::env::var("LIBFABRIC_PREFIX").unwrap_or_default();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.lines().any(|line| line.contains("/libfabric.so") && line.contains(&prefix)));
}
