//! Runs the plans of all ranks together, as strictly as MPI allows: no message is buffered, so a
//! send ends only when its receive is posted.

use std::collections::{BTreeMap, VecDeque};

use accelwire_core::ompi::Tag;
use accelwire_core::ompi::collective::{Action, Area, Layer, Plan, Region};

/// Fills memory that a plan must write before it reads.
const UNWRITTEN: u64 = 0xdead_dead_dead_dead;

/// What one rank ends with.
pub(super) struct End {
    pub result: Vec<u64>,
    /// Whether a chain of messages leads to it from every other rank.
    pub heard_from_all: bool,
}

struct Process {
    areas: [Vec<u64>; 3],
    /// How many non-blocking tags it has taken in each layer, and the last of them.
    taken: (BTreeMap<Layer, i32>, Tag),
    next_action: usize,
    unmatched: usize,
    /// The regions of its transfers since the last wait, and whether each is written.
    lent: Vec<(Region, bool)>,
    /// A bit for each rank that it had heard of by its last wait, and by now.
    heard: [Vec<u64>; 2],
}

/// A source, a destination, and what else a receive matches.
type Channel = (usize, usize, (Layer, Tag));

struct Job {
    processes: Vec<Process>,
    /// The size of an element in each area.
    widths: [usize; 3],
    combine: fn(u64, u64) -> u64,
    /// The regions of unmatched sends (`true`), or else receives.
    unmatched: BTreeMap<Channel, VecDeque<(bool, Region)>>,
    runnable: Vec<usize>,
}

/// Gives each rank's end, or says what is wrong with the plans.
pub(super) fn run(
    plans: &[Plan],
    values: &[Vec<u64>],
    width: usize,
    combine: fn(u64, u64) -> u64,
) -> Result<Vec<End>, String> {
    let (size, widths) = (plans.len(), [width, width, size_of::<i32>()]);
    let start = |(rank, plan): (usize, &Plan)| {
        let mut areas = [values[rank].clone(), Vec::new(), Vec::new()];
        for area in [Area::Values, Area::Scratch, Area::Setup] {
            areas[area as usize].resize(plan.area_len(area) / widths[area as usize], UNWRITTEN);
        }
        let mut heard = vec![0; size.div_ceil(64)];
        heard[rank / 64] = 1 << (rank % 64);
        let heard = [heard.clone(), heard];
        Process {
            areas,
            taken: Default::default(),
            next_action: 0,
            unmatched: 0,
            lent: Vec::new(),
            heard,
        }
    };
    let mut job = Job {
        processes: plans.iter().enumerate().map(start).collect(),
        widths,
        combine,
        unmatched: BTreeMap::new(),
        runnable: (0..size).collect(),
    };
    while let Some(rank) = job.runnable.pop() {
        while let Some(&action) = plans[rank].actions().get(job.processes[rank].next_action) {
            if action == Action::Wait && job.processes[rank].unmatched > 0 {
                break;
            }
            job.act(rank, action).map_err(|fault| format!("rank {rank}, {action:?}: {fault}"))?;
            job.processes[rank].next_action += 1;
        }
    }
    if let Some(((from, to, tag), _)) = job.unmatched.first_key_value() {
        return Err(format!("the transfer from {from} to {to} with {tag:?} has no other end"));
    }
    let end = |(process, plan): (Process, &Plan)| {
        let Process { areas: [mut result, ..], heard: [heard, _], lent, .. } = process;
        result.truncate(plan.result_len() / width);
        let heard_from_all = heard.iter().map(|bits| bits.count_ones()).sum::<u32>() == size as u32;
        lent.is_empty().then_some(End { result, heard_from_all }).ok_or("no last wait".to_owned())
    };
    job.processes.into_iter().zip(plans).map(end).collect()
}

impl Job {
    fn act(&mut self, rank: usize, action: Action) -> Result<(), &'static str> {
        let (taken, last_taken) = &mut self.processes[rank].taken;
        let resolve = |tag| if tag == Action::TAKEN_TAG { *last_taken } else { tag };
        match action {
            Action::Send { peer, tag, from, layer } => {
                let key = (rank, peer.0 as usize, (layer, resolve(tag)));
                self.post(key, true, from)
            }
            Action::Receive { peer, tag, into, layer } => {
                let key = (peer.0 as usize, rank, (layer, resolve(tag)));
                self.post(key, false, into)
            }
            Action::TakeTag { layer } => {
                *last_taken = Tag(*taken.entry(layer).and_modify(|count| *count += 1).or_default());
                Ok(())
            }
            Action::Wait => {
                let Process { lent, heard: [settled, latest], .. } = &mut self.processes[rank];
                settled.clone_from(latest);
                check_disjoint(std::mem::take(lent))
            }
            _ if !self.processes[rank].lent.is_empty() => Err("transfers are under way"),
            Action::Copy { from, into } => self.copy((rank, from), (rank, into)),
            Action::Agree { .. } => Ok(()),
            Action::Combine { from, into, swapped } => {
                check_disjoint(vec![(from, false), (into, true)])?;
                let (operands, combine) = (self.elements(rank, from)?.to_vec(), self.combine);
                for (into, from) in self.elements(rank, into)?.iter_mut().zip(operands) {
                    *into = if swapped { combine(*into, from) } else { combine(from, *into) };
                }
                if from.len == into.len { Ok(()) } else { Err("the lengths differ") }
            }
            Action::Store { value, into } => {
                self.elements(rank, into).map(|elements| elements.fill(value as u64))
            }
        }
    }

    fn post(&mut self, key: Channel, is_send: bool, region: Region) -> Result<(), &'static str> {
        let (source, destination, _) = key;
        if source == destination || source.max(destination) >= self.processes.len() {
            return Err("the peer is not another member");
        }
        let (rank, peer) = if is_send { (source, destination) } else { (destination, source) };
        self.processes[rank].lent.push((region, !is_send));
        let queue = self.unmatched.entry(key).or_default();
        let Some((_, theirs)) = queue.pop_front_if(|other| other.0 != is_send) else {
            queue.push_back((is_send, region));
            self.processes[rank].unmatched += 1;
            return Ok(());
        };
        if queue.is_empty() {
            self.unmatched.remove(&key);
        }
        self.processes[peer].unmatched -= 1;
        if self.processes[peer].unmatched == 0 {
            self.runnable.push(peer);
        }
        let [sender, receiver] = self.processes.get_disjoint_mut([source, destination]).unwrap();
        receiver.heard[1]
            .iter_mut()
            .zip(&sender.heard[0])
            .for_each(|(ours, theirs)| *ours |= theirs);
        let (from, into) = if is_send { (region, theirs) } else { (theirs, region) };
        self.copy((source, from), (destination, into))
    }

    fn copy(&mut self, from: (usize, Region), into: (usize, Region)) -> Result<(), &'static str> {
        if from.1.len != into.1.len {
            return Err("the lengths differ");
        }
        let elements = self.elements(from.0, from.1)?.to_vec();
        self.elements(into.0, into.1).map(|place| place.copy_from_slice(&elements))
    }

    fn elements(&mut self, rank: usize, region: Region) -> Result<&mut [u64], &'static str> {
        let (range, width) = (region.range(), self.widths[region.area as usize]);
        if range.start % width != 0 || range.end % width != 0 {
            return Err("a region cuts an element");
        }
        let area = &mut self.processes[rank].areas[region.area as usize];
        area.get_mut(range.start / width..range.end / width).ok_or("a region is outside its area")
    }
}

/// Checks that no region that is written (`true`) overlaps another.
fn check_disjoint(mut regions: Vec<(Region, bool)>) -> Result<(), &'static str> {
    regions.retain(|(region, _)| region.len > 0);
    regions.sort_unstable_by_key(|(region, _)| region.offset);
    let (mut used_to, mut written_to) = ([0; 3], [0; 3]);
    for (region, is_written) in regions {
        let (area, range) = (region.area as usize, region.range());
        if range.start < if is_written { used_to[area] } else { written_to[area] } {
            return Err("a region is written while it is in use");
        }
        used_to[area] = used_to[area].max(range.end);
        if is_written {
            written_to[area] = range.end;
        }
    }
    Ok(())
}
