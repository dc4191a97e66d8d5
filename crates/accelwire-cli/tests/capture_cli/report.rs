//! The text report of `mpi inspect`.

use accelwire_core::ompi::observer::Side::A;
use accelwire_core::ompi::wire::ByteOrder;
use accelwire_core::ompi::wire::ob1::{Frame, Header, Hello, Layout};
use accelwire_testkit::capture::{self, Conversation, Format, frames};
use accelwire_testkit::recording;

use crate::{command, has_row, hung_file, hung_job, inspect, run};

#[test]
fn a_clean_job_has_its_collectives_named_and_nothing_stalled() {
    let run = inspect(&recording(&capture::file_name("v41-collectives-any")), &[]);
    assert_eq!((run.code, &run.stderr[..]), (Some(0), ""));
    assert!(run.stdout.contains("between 4 ranks of 1 job"));
    assert!(has_row(&run, "bcast 3 192 B") && has_row(&run, "alltoall 12 240 B"), "{}", run.stdout);
    assert!(run.stdout.ends_with("Nothing stalled.\n"));
}

#[test]
fn a_hung_job_has_its_traffic_sizes_waits_and_stalls_shown() {
    let run = inspect(&hung_file(), &[]);
    assert_eq!(run.code, Some(0));
    for row in [
        "0 1 2 13 B",
        "4 B 1 4 B",
        "16 B 1 9 B",
        "0 1 world 2 4 0.000006s 2.5ms",
        "0 1 world 3 1048576 0.002507s unmatched, still for 2.0µs",
        "1 0 world 1 70000 0.002508s matched, still for 0.0ns",
    ] {
        assert!(has_row(&run, row), "no {row:?} in\n{}", run.stdout);
    }
    assert!(run.stdout.contains("unmatched: the receiver never answered"));
}

#[test]
fn a_table_says_when_it_leaves_rows_out() {
    let run = inspect(&hung_file(), &["--rows", "1"]);
    assert!(has_row(&run, "Stalled sends (the earliest 1 of 2; --rows 0 shows all)"));
    assert!(run.stdout.contains("1048576") && !run.stdout.contains("70000"));
    assert!(inspect(&hung_file(), &["--rows", "0"]).stdout.contains("70000"));
}

#[test]
fn ranks_are_named_by_job_when_there_are_several() {
    let mut other = Conversation::greeted(6000, 88);
    other.send(A, &frames::eager(1, b""));
    let run =
        inspect(&Format::default().file(hung_job().packets.iter().chain(&other.packets)), &[]);
    assert!(has_row(&run, "job 77 rank 0 job 77 rank 1 2 13 B"));
    assert!(has_row(&run, "job 88 rank 0 job 88 rank 1 1 0 B"));
}

#[test]
fn a_cut_file_claims_neither_a_stall_nor_a_clean_job() {
    let file = hung_file();
    let run = inspect(&file[..file.len() - 1], &[]);
    assert!(run.code == Some(1) && run.stderr.contains("after byte 993"), "{}", run.stderr);
    assert!(has_row(&run, "2 sends that the capture does not show whole"));
    assert!(run.stdout.ends_with("Nothing stalled in what the capture shows whole.\n"));
}

#[test]
fn no_hello_names_both_causes() {
    let run = inspect(&Format::default().file(&hung_job().packets[5..]), &[]);
    assert_eq!((run.code, &run.stdout[..]), (Some(1), ""));
    assert!(
        run.stderr.contains("did not use TCP") && run.stderr.contains("before the capture began")
    );
}

#[test]
fn other_builds_are_read_with_flags() {
    let layout = Layout { byte_order: ByteOrder::Big, padded: true };
    let (mut job, mut bytes) = (Conversation::connect(5000), Vec::new());
    Hello { name: Default::default() }.encode(layout.byte_order, &mut bytes);
    Frame::new(Header::Match { envelope: frames::envelope(1) }, 3).encode(layout, &mut bytes);
    bytes.extend(b"abc");
    let file = Format::default().file(&job.send(A, &bytes).packets);
    assert!(has_row(&inspect(&file, &["--big-endian", "--padded-headers"]), "0 ? 1 3 B"));
}

#[test]
fn mistaken_arguments_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.pcap");
    assert!(run(command().arg(&path)).stderr.contains("cannot open"));
    assert!(run(command().arg(folder.path())).stderr.contains("is a folder"));
    assert!(inspect(b"not a capture", &[]).stderr.contains("not a pcap"));
    assert!(inspect(&hung_file(), &["--max-open-sends", "1"]).stderr.contains("max_open_sends"));
    assert_eq!(run(&mut command()).code, Some(2));

    std::fs::write(&path, hung_file()).unwrap();
    assert_eq!(run(command().arg(&path).arg("--trace").arg(&path)).code, Some(1));
    assert_eq!(std::fs::read(&path).unwrap(), hung_file());
}
