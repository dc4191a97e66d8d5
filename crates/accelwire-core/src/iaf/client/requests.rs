//! Typed requests and replies over the netlink client, for the jobs to share.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{Config, Error, JobId};
use crate::iaf::wire::{self, Device, Refusal, Reply, Request, SubdeviceId};
use crate::netlink::client::{self as netlink, RequestId};
use crate::netlink::wire::{Generic, Message};

/// How many reply buffers are kept for the next requests.
const SPARE_BUFFERS: usize = 16;

#[derive(derive_more::Debug)]
pub(super) struct Requests {
    pub(super) netlink: netlink::Client,
    pub(super) refusals: u64,
    max_subdevices: usize,
    open: BTreeMap<RequestId, OpenRequest>,
    #[debug(skip)]
    spare: Vec<Vec<u8>>,
}

#[derive(Debug)]
struct OpenRequest {
    job: JobId,
    slot: usize,
    request: Request,
    /// `request` was refused for its subdevice index, and the device list is on its way.
    checking_range: bool,
}

/// The outcome of one of a job's requests.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) job: JobId,
    /// The job's own note of what the request was for.
    pub(super) slot: usize,
    pub(super) request: Request,
    pub(super) result: Result<Reply, Error>,
}

impl Requests {
    pub(super) fn new(config: &Config) -> Self {
        let netlink = netlink::Client::new(wire::FAMILY, config.netlink.clone());
        let max_subdevices = config.max_subdevices;
        Self { netlink, refusals: 0, max_subdevices, open: BTreeMap::new(), spare: Vec::new() }
    }

    /// The subdevices to ask about, unless they are too many.
    pub(super) fn subdevices(&self, devices: &[Device]) -> Result<Vec<SubdeviceId>, Error> {
        let all = devices.iter().flat_map(Device::subdevices);
        let listed: Vec<_> = all.take(self.max_subdevices.saturating_add(1)).collect();
        if listed.len() > self.max_subdevices { Err(Error::TooManySubdevices) } else { Ok(listed) }
    }

    pub(super) fn send(&mut self, job: JobId, slot: usize, request: Request) {
        let id = self.submit(&request);
        self.open.insert(id, OpenRequest { job, slot, request, checking_range: false });
    }

    /// Withdraws those of a job's requests that have not been sent.
    pub(super) fn cancel(&mut self, job: JobId) {
        self.open.retain(|id, open| open.job != job || !self.netlink.cancel(*id));
    }

    fn submit(&mut self, request: &Request) -> RequestId {
        let mut buf = self.spare.pop().unwrap_or_default();
        buf.clear();
        request.encode(&mut buf);
        let query = netlink::Request::query(request.command(), wire::VERSION);
        self.netlink.request(query.reply_bytes(request.reply_bytes()), buf)
    }

    /// Turns the netlink client's news into an answer, unless it takes another request first.
    pub(super) fn receive(&mut self, event: netlink::Event) -> Option<Answer> {
        // A warning comes only with an acknowledgement, and we ask for none.
        let netlink::Event::Done { request: id, buf, result } = event else { return None };
        let OpenRequest { job, slot, request, checking_range } = self.open.remove(&id)?;
        let asked = if checking_range { &Request::Devices } else { &request };
        let reply = result.map_err(Error::from).and_then(|()| self.decode(asked, &buf));
        if self.spare.len() < SPARE_BUFFERS {
            self.spare.push(buf);
        }

        // The driver gives one code for a wrong index and for firmware that is not running.
        let out_of_range = Error::Refused { refusal: Refusal::SubdeviceRange };
        let result = match reply {
            Ok(Reply::Devices(devices)) if checking_range && in_range(&request, &devices) => {
                Err(Error::NotReady)
            }
            Err(error) if checking_range && !error.is_local() => Err(error),
            _ if checking_range => Err(out_of_range),
            Err(error) if error == out_of_range => {
                let id = self.submit(&Request::Devices);
                self.open.insert(id, OpenRequest { job, slot, request, checking_range: true });
                return None;
            }
            other => other,
        };
        Some(Answer { job, slot, request, result })
    }

    fn decode(&mut self, request: &Request, bytes: &[u8]) -> Result<Reply, Error> {
        match decode_message(request, bytes).map_err(|error| Error::Malformed { error })? {
            Reply::Refused(refusal) => {
                self.refusals += 1;
                Err(Error::Refused { refusal })
            }
            reply => Ok(reply),
        }
    }
}

fn decode_message(request: &Request, mut bytes: &[u8]) -> Result<Reply, wire::Error> {
    let generic = Generic::decode(Message::decode(&mut bytes)?.payload)?;
    if generic.command != request.command() {
        return Err(wire::Error::Command { command: generic.command });
    }
    Reply::decode(request, generic.attributes())
}

/// Whether every subdevice that `request` names exists.
fn in_range(request: &Request, devices: &[Device]) -> bool {
    let exists = |id: SubdeviceId| {
        devices.iter().any(|d| d.id == id.fabric_id && id.index < d.properties.subdevice_count)
    };
    match request {
        Request::Throughput(ports) => ports.iter().all(|port| exists(port.subdevice_id())),
        _ => request.target().is_some_and(|(id, _)| exists(id)),
    }
}
