//! How a communicator's members lie on hosts, as `han` sees it from one of them.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// A member's *place* is its rank among those of its host. The one in place 0 is the host's *leader*.
#[derive(Clone, Debug)]
pub(super) struct Hosts {
    /// The members on our host.
    pub low: Vec<u32>,
    /// The members that have our place.
    pub up: Vec<u32>,
    /// Each member's place.
    pub places: Vec<u32>,
    /// All members, host by host in the order of the leaders.
    pub order: Vec<u32>,
    /// No host has more than one.
    pub is_sparse: bool,
    /// The hosts differ in how many they have.
    pub is_unequal: bool,
    /// Some host's members are not consecutive.
    pub is_scattered: bool,
    /// For each place, whether its members go round the hosts in another order than the leaders.
    pub is_reordered: Vec<bool>,
}

impl Hosts {
    /// `numbers` has one for each member's host. It is `None` if all are the same.
    pub(super) fn new(numbers: &[u32], rank: usize) -> Option<Self> {
        let (mut indexes, mut hosts) = (BTreeMap::new(), Vec::<Vec<u32>>::new());
        let mut places = Vec::with_capacity(numbers.len());
        for (member, number) in (0..).zip(numbers) {
            let index = *indexes.entry(number).or_insert(hosts.len());
            hosts.resize_with(indexes.len(), Vec::new);
            places.push(hosts[index].len() as u32);
            hosts[index].push(member);
        }
        let place = *places.get(rank).filter(|_| hosts.len() > 1)?;
        let is_unequal = hosts.iter().any(|host| host.len() != hosts[0].len());
        let equal_places = if is_unequal { 0 } else { hosts[0].len() };
        Some(Self {
            low: hosts[indexes[&numbers[rank]]].clone(),
            up: (0..).zip(&places).filter(|each| *each.1 == place).map(|each| each.0).collect(),
            places,
            order: hosts.concat(),
            is_sparse: hosts.len() == numbers.len(),
            is_unequal,
            is_scattered: !hosts.iter().all(|host| is_consecutive(host)),
            is_reordered: (0..equal_places)
                .map(|place| !hosts.iter().is_sorted_by_key(|host| host[place]))
                .collect(),
        })
    }
}

pub(super) fn is_consecutive(ranks: &[u32]) -> bool {
    ranks.windows(2).all(|pair| pair[0] + 1 == pair[1])
}
