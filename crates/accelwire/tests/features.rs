//! With one protocol's feature on, nothing of the others is built.

use std::collections::BTreeSet;
use std::process::Command;

/// Our crates that `features` builds, and their features that name a protocol.
fn built(features: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--frozen", "--package", "accelwire", "--features", features]);
    cargo.args(["--edges", "normal", "--prefix", "none", "--format", "{lib}:{f}:"]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let ours = tree.lines().filter_map(|line| line.strip_prefix("accelwire_")?.rsplit_once(':'));
    let crates: BTreeSet<_> = ours.map(|(built, _)| built.trim_end_matches(':')).collect();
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
        ("ompi", "core:ompi os pmix socket:ompi"),
    ] {
        assert_eq!(built(features), expected);
    }
}
