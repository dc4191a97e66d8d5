//! Finds which network and which layer of one recording is which in another. GUIDs are no help, as
//! they differ from run to run.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::armnn::summary::{Layer, Network};

/// The base's and the new one's. Either is `None` if the other has no counterpart.
type Pair<'a, T> = [Option<&'a T>; 2];

/// Two networks that share less than this part of their layer names, in thousandths, are different
/// ones. Any two may well share an `input` and an `output`.
const MIN_SIMILARITY: usize = 300;

pub(super) fn networks<'a>(base: &'a [Network], new: &'a [Network]) -> Vec<Pair<'a, Network>> {
    let [base_names, new_names] =
        [base, new].map(|networks| networks.iter().map(sorted_names).collect::<Vec<_>>());
    let mut candidates = Vec::new();
    for (b, ours) in base_names.iter().enumerate() {
        for (n, theirs) in new_names.iter().enumerate() {
            let similarity = similarity(ours, theirs);
            if similarity >= MIN_SIMILARITY {
                // An application may run one model on each of two backends.
                let same_backends = backends(&base[b]).eq(backends(&new[n]));
                candidates.push((Reverse((similarity, same_backends)), b, n));
            }
        }
    }
    candidates.sort_unstable();
    let mut pairing = Pairing::new(base.len(), new.len());
    candidates.into_iter().for_each(|(_, b, n)| pairing.join_if_free(b, n));
    if let [[b], [n]] = pairing.unpaired().each_ref().map(Vec::as_slice) {
        pairing.join_if_free(*b, *n);
    }
    pairing.finish(base, new)
}

pub(super) fn layers<'a>(base: &'a [Layer], new: &'a [Layer]) -> Vec<Pair<'a, Layer>> {
    let [base_unique, new_unique] = [base, new].map(|layers| {
        let unique = layers.iter().filter(|layer| layer.has_unique_name);
        unique.map(|layer| layer.name.as_deref()).collect::<BTreeSet<_>>()
    });
    let is_landmark = |name: &_| base_unique.contains(name) && new_unique.contains(name);

    // A landmark is a layer that its name alone identifies on both sides. Pairing the others by the
    // landmark before them keeps one added layer from shifting all later ones of its name.
    let keys = [base, new].map(|layers| {
        let mut landmark = None;
        let key = |layer: &'a Layer| {
            let name = layer.name.as_deref();
            if is_landmark(&name) {
                landmark = name;
            }
            (name, landmark)
        };
        layers.iter().map(key).collect::<Vec<_>>()
    });
    let mut pairing = Pairing::new(base.len(), new.len());
    pairing.join_in_order(|side, index| keys[side][index]);
    pairing.join_in_order(|side, index| keys[side][index].0);
    pairing.finish(base, new)
}

/// For each side, the index of each item's partner on the other.
struct Pairing([Vec<Option<usize>>; 2]);

impl Pairing {
    fn new(base: usize, new: usize) -> Self {
        Self([vec![None; base], vec![None; new]])
    }

    fn join_if_free(&mut self, b: usize, n: usize) {
        if self.0[0][b].is_none() && self.0[1][n].is_none() {
            (self.0[0][b], self.0[1][n]) = (Some(n), Some(b));
        }
    }

    /// Of the unpaired items with the same key, joins the first of each side, the second, and so on.
    fn join_in_order<K: Ord>(&mut self, key: impl Fn(usize, usize) -> K) {
        let [base, new] = self.unpaired();
        let mut waiting = BTreeMap::<K, VecDeque<usize>>::new();
        base.into_iter().for_each(|b| waiting.entry(key(0, b)).or_default().push_back(b));
        for n in new {
            if let Some(b) = waiting.get_mut(&key(1, n)).and_then(VecDeque::pop_front) {
                self.join_if_free(b, n);
            }
        }
    }

    fn unpaired(&self) -> [Vec<usize>; 2] {
        self.0.each_ref().map(|side| (0..side.len()).filter(|&i| side[i].is_none()).collect())
    }

    fn finish<'a, T>(self, base: &'a [T], new: &'a [T]) -> Vec<Pair<'a, T>> {
        let [removed, _] = self.unpaired();
        let current = new.iter().zip(&self.0[1]).map(|(new, b)| [b.map(|b| &base[b]), Some(new)]);
        current.chain(removed.into_iter().map(|b| [Some(&base[b]), None])).collect()
    }
}

fn sorted_names(network: &Network) -> Vec<Option<&str>> {
    let mut names: Vec<_> = network.layers.iter().map(|layer| layer.name.as_deref()).collect();
    names.sort_unstable();
    names
}

fn backends(network: &Network) -> impl Iterator<Item = Option<&str>> {
    network.layers.iter().map(|layer| layer.backend.as_deref())
}

/// The names that two sorted lists share, in thousandths of the longer list.
fn similarity(ours: &[Option<&str>], theirs: &[Option<&str>]) -> usize {
    let mut rest = theirs.iter().peekable();
    let shared = ours.iter().filter(|&name| {
        while rest.next_if(|&other| other < name).is_some() {}
        rest.next_if_eq(&name).is_some()
    });
    1000 * shared.count() / ours.len().max(theirs.len()).max(1)
}
