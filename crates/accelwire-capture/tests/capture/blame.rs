//! Real jobs on which a rank is easily blamed in error, seen from both hosts and from each alone.

use accelwire_capture::Flaw;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::FindingKind::{ConnectFailed, RankLeft};
use accelwire_testkit::capture::Pcap;
use accelwire_testkit::{recording, recording_json};

use crate::{merge, read};

fn files(name: &str) -> [Vec<u8>; 2] {
    ["h1", "h2"].map(|host| recording(&format!("blame/{name}.{host}.pcap.gz")))
}

#[test]
fn ranks_holds_the_culprit_or_is_empty() {
    for (name, job) in recording_json("blame/expected.json").as_object().unwrap() {
        let (files, culprit) =
            (files(name), job["culprits"][0].as_u64().map(|rank| Rank(rank as u32)));
        for view in [&files[..], &files[..1], &files[1..]] {
            let outcome = merge(view);
            outcome.assert_flawless();
            assert_eq!(outcome.is_partial, view.len() == 1 || name.ends_with("-shm"), "{name}");
            assert!(
                culprit.is_some() || outcome.findings.is_empty(),
                "{name}: {:?}",
                outcome.findings
            );
            for found in &outcome.findings {
                assert!(
                    found.ranks.is_empty() || found.ranks.contains(&culprit.unwrap()),
                    "{name}: {found}"
                );
                assert!(
                    found.waiting.iter().all(|rank| Some(rank.0.into()) < job["size"].as_u64())
                );
            }
            // One rank alone in a call looks the same as three that are still computing.
            let can_tell =
                culprit.is_some() && !outcome.is_partial && !name.contains("extra-iteration");
            assert!(!can_tell || !outcome.findings[0].ranks.is_empty(), "{name}");
        }
    }
}

#[test]
fn a_correct_job_may_be_cut_off_or_ended_anywhere() {
    for name in ["v41-ok-overlap-4-cut", "v41-ok-reduce-then-write-4"] {
        let pcap = Pcap::parse(&files(name)[0]);
        for len in (0..pcap.records.len()).step_by(7) {
            let outcome = read(&pcap.file_of(&pcap.records[..len]));
            assert_eq!(outcome.findings, [], "{name} {len}");
            for suspect in outcome.suspects {
                let text = format!("{suspect} {}", suspect.advice);
                assert!(text.contains("; if ") && !text.contains("deadlock"), "{text}");
            }
        }
    }
}

#[test]
fn a_rank_has_left_only_if_the_others_outlive_it() {
    let outlived = merge(&files("v41-crash-4"));
    assert_eq!(
        (outlived.findings[0].kind, &outlived.findings[0].ranks[..]),
        (RankLeft, &[Rank(2)][..])
    );
    let at_once = read(&Pcap::hang("v50-killed").file());
    assert!(at_once.findings.is_empty() && at_once.suspects[0].evidence.contains("ended at once"));
}

#[test]
fn a_dead_address_shows_in_its_icmp_error_alone() {
    let outcome = read(&recording("blame/arp-fails.pcap.gz"));
    outcome.assert_flawless();
    let [found] = &outcome.findings[..] else { panic!("{:?}", outcome.findings) };
    assert_eq!((found.kind, found.address), (ConnectFailed, "172.17.0.1:1024".parse().ok()));
}

#[test]
fn a_file_without_times_says_so() {
    assert_eq!(read(&recording("blame/no-times.pcapng.gz")).flaws, [Flaw::NoTimes]);
}
