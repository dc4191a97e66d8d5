//! Naming far ends: a port knows its neighbour's GUID, and each subdevice knows its own.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::requests::{Answer, Requests};
use super::{Error, Port};
use crate::iaf::wire::{PortId, Reply, Request, SubdeviceId};

/// A port and the port at the other end of its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The port that was asked about.
    pub port: PortId,
    /// `None` if the link is down, or ends at a subdevice that is not ready or not in this host.
    pub far_end: Option<PortId>,
}

#[derive(Debug)]
pub(super) struct FindLinks {
    neighbors: Vec<(PortId, Option<(u64, u8)>)>,
    owners: BTreeMap<u64, SubdeviceId>,
    unanswered: usize,
}

impl FindLinks {
    pub(super) fn new(ports: &[Port]) -> Self {
        let neighbors = ports.iter().map(|port| (port.id, port.properties.neighbor())).collect();
        Self { neighbors, owners: BTreeMap::new(), unanswered: 1 }
    }

    pub(super) fn answer(
        &mut self,
        answer: Answer,
        requests: &mut Requests,
    ) -> Result<Option<Vec<Link>>, Error> {
        self.unanswered -= 1;
        match (answer.result, answer.request) {
            (Ok(Reply::Devices(devices)), _) => {
                for id in requests.subdevices(&devices)? {
                    requests.send(answer.job, 0, Request::SubdeviceProperties(id));
                    self.unanswered += 1;
                }
            }
            (Ok(Reply::SubdeviceProperties(subdevice)), Request::SubdeviceProperties(id)) => {
                self.owners.insert(subdevice.guid, id);
            }
            (Err(error), request) if request == Request::Devices || !error.is_local() => {
                return Err(error);
            }
            _ => {}
        }
        let link = |&(port, neighbor): &(PortId, Option<(u64, u8)>)| {
            let far_end = neighbor.and_then(|(guid, n)| Some(self.owners.get(&guid)?.port(n)));
            Link { port, far_end }
        };
        Ok((self.unanswered == 0).then(|| self.neighbors.iter().map(link).collect()))
    }
}
