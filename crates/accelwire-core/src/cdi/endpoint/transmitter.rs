//! TCP as a transmitter's fabric.

use core::net::SocketAddrV4;

use super::output::Output;
use super::{Channel, Config, Error, Step, Transmitter};
use crate::Time;
use crate::cdi::fabric;
use crate::cdi::probe::Link;
use crate::cdi::transport::{self, Confirmation, Fabric, MessageSize, Outgoing};
use crate::cdi::wire::Gid;

/// The fabric of a [`Transmitter`]: one TCP connection for each handshake.
#[derive(Debug)]
pub struct Dialling {
    gid: Gid,
    size: MessageSize,
    output: Option<Output>,
    /// The link that the caller has dialled and not yet been told to close.
    dialled: Option<Link>,
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        let size = MessageSize::new(config.payload.max_message_bytes, 0);
        let fabric = Dialling { gid: local.into(), size, output: None, dialled: None };
        Self::over(fabric, local, receiver, config)
    }
}

impl Fabric<Outgoing> for Dialling {
    type Step = Step;

    fn serve(&mut self, end: &mut Outgoing, step: transport::Step, _: Time) -> Option<Step> {
        // A link's payloads are given back ahead of its `Close`.
        self.output.take_if(|output| end.queue_mut(output.link).is_none());
        Some(match step {
            transport::Step::Event(event) => Step::Event(event),
            transport::Step::Write => Step::Write(Channel::Control),
            transport::Step::Open { link, remote } => {
                let Some(address) = remote.fabric_addr() else {
                    end.link_broke(link, Some(Error::NotTcp));
                    return None;
                };
                self.output = Some(Output::new(link, remote.gid, self.size.max_message_bytes));
                self.dialled = Some(link);
                end.opened(link, self.gid, self.size);
                Step::Dial { link, address }
            }
            transport::Step::Close(link) => Step::Close(self.dialled.take_if(|it| *it == link)?),
            transport::Step::Wait(deadline) => {
                match self.output.as_mut().and_then(Output::announce) {
                    Some(link) => Step::Write(Channel::Link(link)),
                    None => Step::Wait(deadline),
                }
            }
        })
    }

    fn transfer(&mut self, end: &mut Outgoing, now: Time) {
        self.output.iter_mut().for_each(|output| output.refill(end, now));
    }

    fn confirmation(&self) -> Confirmation {
        Confirmation::Explicit
    }
}

impl Dialling {
    pub(super) fn read_buf(&mut self, _: &Outgoing, link: Link) -> Option<&mut [u8]> {
        self.output_of(link)?.framing.read_buf()
    }

    pub(super) fn read_bufs(&self, _: &Outgoing, _: Link, _: &mut [&mut [u8]]) -> usize {
        0
    }

    #[track_caller]
    pub(super) fn read_done(&mut self, end: &mut Outgoing, link: Link, n: usize) {
        let Some(output) = self.output_of(link) else { return };
        output.framing.read_done(n);
        if let Err(error) = output.take_completions(end) {
            self.output = None;
            end.link_broke(link, (error != fabric::Error::Ended).then(|| error.into()));
        }
    }

    pub(super) fn output<'a>(
        &'a self,
        end: &'a Outgoing,
        link: Link,
    ) -> impl Iterator<Item = &'a [u8]> {
        self.output.iter().filter(move |it| it.link == link).flat_map(|it| it.pieces(end))
    }

    #[track_caller]
    pub(super) fn write_done(&mut self, end: &Outgoing, link: Link, n: usize) {
        if let Some(output) = self.output_of(link) {
            output.write_done(end, n);
        }
    }

    fn output_of(&mut self, link: Link) -> Option<&mut Output> {
        self.output.as_mut().filter(|output| output.link == link)
    }
}
