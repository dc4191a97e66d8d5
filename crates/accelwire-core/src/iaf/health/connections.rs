//! The bandwidth between each pair of tiles.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::iaf::client::{Link, Port};
use crate::iaf::wire::SubdeviceId;

/// The direct links from one tile to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Connection {
    /// The tile that sends.
    pub from: SubdeviceId,
    /// The tile that receives. `None` stands for all that are not ready, or not in this host.
    pub to: Option<SubdeviceId>,
    /// How many links are up, at one end at least.
    pub links: usize,
    /// What those that carry traffic can send together, or `None` if the speed of one is unknown.
    pub bytes_per_second: Option<u64>,
    /// Whether every one is healthy and routed, at both ends.
    pub is_fit: bool,
}

/// Groups the links that are up by the tiles at their ends, in the order of the tiles' ids. `links`
/// are [those of](crate::iaf::client::Call::links) `ports`.
///
/// A link counts for the slower of its two ends, and for nothing if either is failed or not routed.
/// One that is down at both ends belongs to no pair, since the driver then names no far end.
pub fn connections(ports: &[Port], links: &[Link]) -> Vec<Connection> {
    let by_id: BTreeMap<_, _> = ports.iter().map(|port| (port.id, port)).collect();
    let mut pairs = BTreeMap::new();
    // A port that has failed forgets its neighbour, but the neighbour may still name it.
    let named_by: BTreeMap<_, _> =
        links.iter().filter_map(|l| Some((l.far_end?, l.port))).collect();
    for link in links {
        let far_end = link.far_end.or_else(|| named_by.get(&link.port).copied());
        let is_known = |port: &&&Port| far_end.is_some() || port.properties.neighbor().is_some();
        let Some(near) = by_id.get(&link.port).filter(is_known) else { continue };
        let far = far_end.and_then(|id| by_id.get(&id));
        let ends = || [near].into_iter().chain(far).map(|port| port.condition());
        let speed = if ends().all(|end| end.carries_traffic()) {
            let received = far.map(|port| port.properties.rx_speed().bytes_per_second());
            let sent = near.properties.tx_speed().bytes_per_second();
            sent.min(received.unwrap_or(sent))
        } else {
            Some(0)
        };

        let (from, to) = (link.port.subdevice_id(), far_end.map(|id| id.subdevice_id()));
        let empty = Connection { from, to, links: 0, bytes_per_second: Some(0), is_fit: true };
        let pair = pairs.entry((from, to)).or_insert(empty);
        pair.links += 1;
        pair.bytes_per_second = pair.bytes_per_second.zip(speed).map(|(a, b)| a.saturating_add(b));
        pair.is_fit &= ends().all(|end| end.is_fit());
    }
    pairs.into_values().collect()
}
