//! With one protocol's feature on, nothing of the others is built.

use std::collections::BTreeSet;
use std::process::Command;

const PROTOCOLS: [&str; 7] = ["armnn", "cdi", "fence", "iaf", "netlink", "ompi", "ompi-observer"];

/// Our crates that `features` builds, and their features that name a protocol.
fn built(features: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--frozen", "--package", "accelwire", "--features", features]);
    cargo.args(["--edges", "normal", "--prefix", "none", "--format", "{lib}:{f}:"]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let describe = |line: &str| {
        let mut fields = line.strip_prefix("accelwire_")?.split(':');
        let (name, features) = (fields.next()?, fields.next()?.split(','));
        let protocols: Vec<_> = features.filter(|feature| PROTOCOLS.contains(feature)).collect();
        Some(format!("{name}:{}", protocols.join(",")).trim_end_matches(':').to_owned())
    };
    let crates: BTreeSet<_> = tree.lines().filter_map(describe).collect();
    Vec::from_iter(crates).join(" ")
}

#[test]
fn one_feature_builds_one_protocol() {
    for (features, expected) in [
        ("armnn", "core:armnn os socket:armnn"),
        ("capture", "capture core:ompi,ompi-observer os"),
        ("cdi,tokio", "core:cdi os socket:cdi tokio:cdi"),
        ("fence,tokio", "core:fence fence os tokio:fence"),
        ("libfabric", "core:cdi libfabric os socket:cdi"),
        ("netlink", "core:iaf,netlink netlink os"),
        ("ompi", "core:ompi os pmix shm socket:ompi"),
    ] {
        assert_eq!(built(features), expected);
    }
}
