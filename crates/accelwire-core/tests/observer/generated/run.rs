//! Runs the ranks' steps in a random order, and shows an observer some of what they send.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Config, Link, Observer, Side};
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::{Envelope, Frame, Header, Layout};
use accelwire_core::ompi::{Context, Name, Rank, Tag};
use accelwire_testkit::capture::frames::{ack, frag, frame, hello};

use super::program::Step;

pub const JOB: u32 = 1;
/// A longer message waits for its receive.
const EAGER_LIMIT: usize = 65_000;
static ZEROS: [u8; EAGER_LIMIT] = [0; EAGER_LIMIT];

/// One message from a rank to a rank.
#[derive(Clone, Copy)]
pub struct Sent {
    from: u32,
    to: u32,
    what: What,
}

#[derive(Clone, Copy)]
enum What {
    Hello,
    Message {
        envelope: Envelope,
        len: usize,
        id: u64,
    },
    /// The answer to a long message, and its data.
    Match {
        len: usize,
        id: u64,
    },
}

pub struct Run {
    pub wire: Vec<Sent>,
    /// Whether some rank never ends.
    pub hangs: bool,
    /// The ranks that wait for a call's very first message. To the wire they are just stuck.
    pub waiting_without_trace: Vec<u32>,
    /// The rank that was sent a message after its last MPI call.
    pub has_unread: Option<u32>,
}

/// Sender, receiver, context and tag.
type Key = (u32, u32, u16, i32);

/// Statement, context and tag.
type Place = (usize, u16, i32);

#[derive(Default)]
struct Ranks {
    wire: Vec<Sent>,
    /// How many sends and receives each has begun and not ended.
    pending: BTreeMap<u32, usize>,
    unreceived: BTreeMap<Key, VecDeque<(usize, u64)>>,
    posted: BTreeMap<Key, VecDeque<usize>>,
    sequences: BTreeMap<(u32, u32, u16), u16>,
    links: BTreeSet<(u32, u32)>,
    asleep: Vec<u32>,
    has_unread: Option<u32>,
    /// By rank: its statement, and the context and tag of its last receive.
    places: BTreeMap<u32, Place>,
    /// The place of each message, with its sender.
    traces: BTreeSet<(Place, u32)>,
}

/// `None` if a message is longer than its receive, which aborts a real job.
pub fn run(scripts: Vec<Vec<Step>>, rng: &mut fastrand::Rng) -> Option<Run> {
    let mut scripts: Vec<_> = scripts.into_iter().map(VecDeque::from).collect();
    let mut ranks = Ranks::default();
    loop {
        let can_go = |&rank: &u32| match scripts[rank as usize].front() {
            Some(Step::Wait) => ranks.pending.get(&rank).is_none_or(|&count| count == 0),
            step => step.is_some() && !ranks.asleep.contains(&rank),
        };
        let Some(rank) = rng.choice(Vec::from_iter((0..scripts.len() as u32).filter(can_go)))
        else {
            break;
        };
        let script = &mut scripts[rank as usize];
        while let Some(step) = script.pop_front() {
            ranks.take(rank, step)?;
            if matches!((step, script.front()), (Step::Sleep, _) | (_, Some(Step::Wait))) {
                break;
            }
        }
    }
    let hangs = !ranks.asleep.is_empty() || scripts.iter().any(|script| !script.is_empty());
    let has_no_trace = |&rank: &u32| {
        let place @ (_, context, tag) = ranks.places[&rank];
        // The two halves share a context.
        let senders = ranks.traces.range((place, 0)..(place, u32::MAX));
        let is_half = |context| [4, 18, 19].contains(&context);
        let mut senders = senders.filter(|trace| !is_half(context) || trace.1 % 2 == rank % 2);
        !scripts[rank as usize].is_empty() && tag < 0 && senders.next().is_none()
    };
    let waiting_without_trace = (0..scripts.len() as u32).filter(has_no_trace).collect();
    Some(Run { wire: ranks.wire, hangs, waiting_without_trace, has_unread: ranks.has_unread })
}

impl Ranks {
    fn take(&mut self, rank: u32, step: Step) -> Option<()> {
        let key = match step {
            Step::Send { to, context, tag, len, comm_rank } => {
                if !self.connect(rank, to) {
                    *self.pending.entry(rank).or_default() += 1;
                    return Some(());
                }
                *self.pending.entry(rank).or_default() += usize::from(len > EAGER_LIMIT);
                let sequence = self.sequences.entry((rank, to, context)).or_default();
                *sequence += 1;
                let envelope = Envelope {
                    context: Context(context.into()),
                    source: Rank(comm_rank),
                    tag: Tag(tag),
                    sequence: *sequence,
                };
                self.has_unread = self.has_unread.or(self.asleep.contains(&to).then_some(to));
                let id = self.wire.len() as u64;
                self.traces.insert(((self.places[&rank].0, context, tag), rank));
                self.wire.push(Sent { from: rank, to, what: What::Message { envelope, len, id } });
                self.unreceived.entry((rank, to, context, tag)).or_default().push_back((len, id));
                (rank, to, context, tag)
            }
            Step::Receive { from, context, tag, len } => {
                *self.pending.entry(rank).or_default() += 1;
                self.places.entry(rank).and_modify(|place| *place = (place.0, context, tag));
                self.posted.entry((from, rank, context, tag)).or_default().push_back(len);
                (from, rank, context, tag)
            }
            Step::Sleep => {
                self.asleep.push(rank);
                return Some(());
            }
            Step::Begin(index) => {
                self.places.insert(rank, (index, 0, 0));
                return Some(());
            }
            Step::Wait => return Some(()),
        };
        let (sends, receives) =
            (self.unreceived.entry(key).or_default(), self.posted.entry(key).or_default());
        let (from, to, ..) = key;
        if let (Some(&(len, id)), Some(&room), false) =
            (sends.front(), receives.front(), self.asleep.contains(&to))
        {
            (len <= room).then_some(())?;
            (_, _) = (sends.pop_front(), receives.pop_front());
            *self.pending.get_mut(&to)? -= 1;
            if len > EAGER_LIMIT {
                *self.pending.get_mut(&from)? -= 1;
                self.wire.push(Sent { from, to, what: What::Match { len, id } });
            }
        }
        Some(())
    }

    /// A first send waits for a hello, which a rank outside MPI does not answer.
    fn connect(&mut self, from: u32, to: u32) -> bool {
        if !self.links.contains(&(from, to)) {
            self.wire.push(Sent { from, to, what: What::Hello });
            if self.asleep.contains(&to) {
                return false;
            }
            self.wire.push(Sent { from: to, to: from, what: What::Hello });
            self.links.extend([(from, to), (to, from)]);
        }
        true
    }
}

/// Where a capture was taken.
#[derive(Debug)]
pub struct Watch {
    pub hosts: Vec<u8>,
    pub has_shared_memory: bool,
    /// Whether it goes on until the ranks have closed their sockets.
    pub sees_the_end: bool,
}

/// Shows an observer what `watch` sees of `wire`. It gives the time of the last message too.
pub fn observe(wire: &[Sent], hosts: &[u8], watch: &Watch) -> (Observer, Time) {
    let (mut observer, mut links) = (Observer::new(Config::default()), BTreeMap::<_, Link>::new());
    let mut now = Time(0);
    for &Sent { from, to, what } in wire {
        now.0 += 10_000;
        let ends = [from, to].map(|rank| hosts[rank as usize]);
        if !ends.iter().any(|host| watch.hosts.contains(host))
            || (watch.has_shared_memory && ends[0] == ends[1])
        {
            continue;
        }
        let link = *links.entry((from.min(to), from.max(to))).or_insert_with(|| observer.open());
        let (forth, back) = if from < to { (Side::A, Side::B) } else { (Side::B, Side::A) };
        let is_greeted = observer.name(link, forth).is_some();
        let mut feed = |side, bytes: &[u8]| observer.feed(link, side, now, bytes, |_| {}).unwrap();
        match what {
            What::Hello if !is_greeted => {
                feed(forth, &hello(JOB, from));
                let name = Name { job: JOB, rank: Rank(from) };
                observer.locate(name, Ipv4Addr::new(10, 0, 0, ends[0]).into());
                if watch.hosts.contains(&ends[0]) {
                    observer.watch_host_of(name);
                }
            }
            What::Hello => {}
            What::Message { envelope, len, id } if len > EAGER_LIMIT => {
                let header = Header::Rendezvous {
                    envelope,
                    flags: 0,
                    message_len: len as u64,
                    send: Handle(id),
                };
                feed(forth, &frame(header, &[]));
            }
            What::Message { envelope, len, .. } => {
                let mut bytes = Vec::new();
                Frame::new(Header::Match { envelope }, len as u32)
                    .encode(Layout::LITTLE, &mut bytes);
                feed(forth, &bytes);
                feed(forth, &ZEROS[..len]);
            }
            What::Match { len, id } => {
                feed(back, &ack(id, id, 0));
                feed(forth, &frag(id, id, 0, &vec![0; len]));
            }
        }
    }
    links.into_values().for_each(|link| observer.close(link, |_| {}));
    (observer, now)
}
