//! Any collective messages, rendezvous and pauses among a few ranks: the search for the cause of a
//! hang ends, and blames at most two ranks.
//!
//! Each six bytes of the input are one message.

#![no_main]

use std::collections::BTreeMap;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Config, Ending, Observer, Side};
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::{Envelope, Header};
use accelwire_core::ompi::{Context, Name, Rank, Tag};
use accelwire_testkit::capture::frames::{frame, hello};

const TAGS: [i32; 12] = [-16, -12, -10, -13, -17, -25, -21, -19, -34, -27, -24, 5];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut observer, mut now) = (Observer::new(Config::default()), Time(0));
    let (mut links, mut sequences) = (BTreeMap::new(), BTreeMap::<_, u16>::new());
    for (index, &[ends, tag, context, number, len, flags]) in
        data.as_chunks().0.iter().take(200).enumerate()
    {
        let (from, to) = (u32::from(ends >> 4) % 12, u32::from(ends & 15) % 12);
        now.0 += if flags & 0x0f == 1 { 50_000_000 } else { 1000 };
        let link = *links.entry((from.min(to), from.max(to))).or_insert_with(|| {
            let link = observer.open();
            for (side, rank) in [(Side::A, from.min(to)), (Side::B, from.max(to))] {
                observer.feed(link, side, now, &hello(1, rank), |_| {}).unwrap();
                let host = (rank >> (data[0] % 5)) as u8;
                observer.locate(Name { job: 1, rank: Rank(rank) }, [10, 0, 0, host].into());
            }
            link
        });
        let context = Context(u32::from(context % 4));
        let sequence = sequences.entry((from, to, context)).or_default();
        *sequence = if flags & 0x0f == 2 { 1 } else { *sequence + 1 };
        let source = Rank(if context == Context::WORLD { from } else { number.into() });
        let envelope = Envelope {
            context,
            source,
            tag: Tag(TAGS[usize::from(tag) % TAGS.len()]),
            sequence: *sequence,
        };
        let bytes = if flags >> 4 == 1 {
            let (message_len, send) = (u64::MAX >> (len % 64), Handle(index as u64));
            frame(Header::Rendezvous { envelope, flags: 0, message_len, send }, &[])
        } else {
            frame(Header::Match { envelope }, &vec![0; len.into()])
        };
        observer
            .feed(link, if from < to { Side::A } else { Side::B }, now, &bytes, |_| {})
            .unwrap();
    }
    links.into_values().for_each(|link| observer.close(link, |_| {}));
    for job in observer.jobs() {
        assert!(job.findings(now, Ending::Open).is_empty() || now.0 >= 2_000_000_000);
        for finding in job.findings(Time(now.0 + 3_000_000_000), Ending::Open) {
            assert!(finding.ranks.len() <= 2 && finding.since <= now, "{finding:?}");
        }
        assert!(job.suspects(now, Ending::Closed).iter().all(|suspect| suspect.is_suspect));
        _ = job.out_of_view();
        assert!(job.activity().is_sorted_by_key(|rank| rank.rank));
    }
});
