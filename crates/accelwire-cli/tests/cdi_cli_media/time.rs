//! Stamps and lateness when the source pauses, and the summaries that tell of it.

use std::io::Write;

use super::*;

/// Sends a frame, and after two seconds another. It gives both as received, and the sender's summary.
fn with_a_pause(flags: &str) -> ([Value; 2], Value) {
    let folder = tempdir().unwrap();
    let (mut rx, address) = receiver(folder.path(), "--avm --once");
    let mut command = cdi(folder.path(), &format!("tx {address} --json --video -{flags}"));
    let mut tx = Running::start(command.stdin(Stdio::piped()));
    let (mut pipe, file) = (tx.child.stdin.take().unwrap(), y4m(AS_WRITTEN, [1, 2]));
    next(&mut tx, "connected");
    let (first, second) = file.split_at(file.len() - 22);
    pipe.write_all(first).unwrap();
    let first = next(&mut rx, "payload");
    std::thread::sleep(Duration::from_secs(2));
    pipe.write_all(second).unwrap();
    drop(pipe);
    let payloads = [first, next(&mut rx, "payload")];
    let summary = next(&mut tx, "summary");
    assert!(tx.wait(PATIENCE).success());
    (payloads, summary)
}

#[test]
fn a_clip_keeps_its_time_and_both_ends_call_it_late() {
    let ([first, second], summary) = with_a_pause("");
    assert_eq!(stamp(&second) - stamp(&first), Duration::from_millis(40));
    assert!(second["late"] == true && summary["late"].as_u64() >= Some(1));
    assert_eq!(pick(&summary, "sent delivered lost final"), json!([2, 2, 0, true]));
}

#[test]
fn live_stamps_follow_the_clock() {
    let ([first, second], _) = with_a_pause(" --live --stale-ms 1900");
    assert!(stamp(&second) - stamp(&first) >= Duration::from_secs(2));
    assert!(stamp(&second).as_nanos().is_multiple_of(40_000_000));
}

#[test]
fn both_ends_print_summaries_at_an_interval_and_plain_udp_claims_no_delivery() {
    let folder = tempdir().unwrap();
    let (mut rx, address) = receiver(folder.path(), "--udp --stats 0.01");
    assert_eq!(pick(&next(&mut rx, "summary"), "final received"), json!([false, 0]));
    let arguments = format!("tx {address} --udp --video - --stats 0.01");
    let tx = Finished::run(&mut cdi(folder.path(), &arguments), &y4m(AS_WRITTEN, 1..5));
    let lines: Vec<_> = tx.stdout.lines().collect();
    assert!(
        lines.len() > 1 && lines[lines.len() - 1].starts_with("4 sent, 4 written, 0 lost"),
        "{tx:?}"
    );
}
