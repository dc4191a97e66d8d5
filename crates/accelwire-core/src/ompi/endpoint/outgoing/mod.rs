//! All that waits to go to one peer. It belongs to no link, so it outlasts a failed dial.

mod shm;
mod stream;

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

use super::buffers::Payload;
use super::delay::sorted;
use super::encoder::Encoder;
use super::mailbox::Mailbox;
use super::shm::Offer;
use super::{Cause, Config, Error, Request, Stage};
use crate::ompi::handles::HandleTable;
use crate::ompi::reassembly::{Ack, Answer, Token};
use crate::ompi::wire::Handle;
use crate::ompi::{Envelope, Rank};
use crate::support::Ranges;

pub(super) struct Outgoing {
    peer: Rank,
    /// That of the link on which we send.
    pub encoder: Encoder,
    max_pieces: usize,
    sends: HandleTable<Send>,
    replies: VecDeque<(Ack, Option<Token>)>,
    unstarted: VecDeque<Handle>,
    pieces: VecDeque<Piece>,
    /// Who waits for the present batch to be written.
    batch: Vec<Waiter>,
    /// What remains of the range that ends the batch.
    body: Option<(Handle, Range<usize>)>,
    pub has_stopped_waiting: bool,
}

/// How a message is sent.
#[derive(Clone, Copy)]
pub(super) struct Mode {
    /// Our rank in its communicator.
    pub source: Rank,
    /// The send waits for a matching receive, however small it is.
    pub synchronous: bool,
}

struct Send {
    request: Request,
    envelope: Envelope,
    source: Rank,
    sequence: u16,
    /// It comes before `buf`, so that it is dropped first.
    offer: Option<Offer>,
    /// The peer may have read all of it, and then asks for nothing.
    was_offered: bool,
    buf: Payload,
    progress: Progress,
    wants_answer: bool,
    /// The first fragment, and what the peer has asked for.
    granted: Ranges,
    /// How many of its frames or pieces are queued or in the batch.
    unwritten: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unstarted,
    Eager,
    Unanswered,
    Accepted,
    Refused,
}

/// A range that the peer has asked for.
struct Piece {
    send: Handle,
    range: Range<usize>,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    Fragments {
        receive: Handle,
    },
    Put {
        address: Handle,
        transfer: Handle,
    },
    /// The data has gone, and its FIN is due.
    PutDone {
        transfer: Handle,
    },
}

enum Waiter {
    Send(Handle),
    Receive(Token),
}

impl Outgoing {
    pub(super) fn new(peer: Rank, config: &Config) -> Self {
        Self {
            peer,
            encoder: Encoder::new(config),
            max_pieces: config.reassembly.max_gaps.saturating_add(2),
            sends: HandleTable::new(),
            replies: VecDeque::new(),
            unstarted: VecDeque::new(),
            pieces: VecDeque::new(),
            batch: Vec::new(),
            body: None,
            has_stopped_waiting: false,
        }
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        !(self.replies.is_empty() && self.unstarted.is_empty() && self.pieces.is_empty())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.replies.is_empty() && self.batch.is_empty()
    }

    /// Whether a new message of `len` bytes would go whole, and before any other.
    #[inline]
    pub(super) fn is_next_if_eager(&self, len: usize) -> bool {
        len <= self.encoder.eager_len() && self.unstarted.is_empty()
    }

    /// The handle that the next send will have.
    #[inline]
    pub(super) fn next_handle(&self) -> Handle {
        self.sends.next_handle()
    }

    /// Whether nothing is queued or being written.
    #[inline]
    pub(super) fn is_quiet(&self) -> bool {
        !self.has_work() && self.batch.is_empty() && self.body.is_none()
    }

    /// Whether a send cannot end unless the peer posts a receive.
    pub(super) fn awaits_a_match(&self) -> bool {
        self.sends.iter().any(|(_, send)| send.wants_answer && send.progress != Progress::Accepted)
    }

    /// From now on, a send fails rather than wait for a matching receive.
    pub(super) fn stop_waiting(&mut self, mailbox: &mut Mailbox) {
        self.has_stopped_waiting = true;
        for handle in self.in_order(|_| true) {
            self.finish_if_done(handle, mailbox);
        }
    }

    #[inline]
    pub(super) fn send(
        &mut self,
        request: Request,
        envelope: Envelope,
        sequence: u16,
        buf: Payload,
        Mode { source, synchronous }: Mode,
    ) {
        let wants_answer = synchronous || buf.len() > self.encoder.eager_len();
        let (progress, granted) = (Progress::Unstarted, Ranges::default());
        let send = Send {
            request,
            envelope,
            source,
            sequence,
            offer: None,
            was_offered: false,
            buf,
            progress,
            wants_answer,
            granted,
            unwritten: 1,
        };
        let handle = self.sends.insert(send);
        self.unstarted.push_back(handle);
    }

    /// `receive` is the one that may not end before this is written.
    pub(super) fn reply(&mut self, ack: Ack, receive: Token) {
        self.replies.push_back((ack, Some(receive)));
    }

    /// No receive of ours bounds these. A peer that leaves many unread learns from our close.
    pub(super) fn refuse(&mut self, nack: Ack) {
        if self.replies.len() < self.max_pieces {
            self.replies.push_back((nack, None));
        }
    }

    pub(super) fn stage(&self, handle: Handle, connected: bool) -> Option<Stage> {
        let (peer, send) = (self.peer, self.sends.get(handle)?);
        Some(match send.unwritten {
            _ if !connected => Stage::Connecting { peer, last_failure: None },
            0 if send.progress == Progress::Unanswered => Stage::AwaitingReceive { peer },
            _ => Stage::Writing { peer },
        })
    }

    /// What the oldest send waits for, or else a reply.
    pub(super) fn oldest_stage(&self, connected: bool) -> Option<Stage> {
        match self.sends.iter().min_by_key(|(_, send)| send.request) {
            Some((handle, _)) => self.stage(handle, connected),
            None => (!self.is_idle()).then_some(Stage::Writing { peer: self.peer }),
        }
    }

    pub(super) fn detach(&mut self, handle: Handle) {
        if let Some(send) = self.sends.get_mut(handle) {
            send.offer = None;
            send.buf.detach();
        }
    }

    pub(super) fn answered(
        &mut self,
        handle: Handle,
        answer: Answer,
        mailbox: &mut Mailbox,
    ) -> Result<(), Cause> {
        let send = self.sends.get_mut(handle).ok_or(Cause::BadAnswer)?;
        let (offset, len, way) = match (send.progress, answer) {
            (Progress::Unanswered, Answer::Refused) => {
                send.progress = Progress::Refused;
                self.finish_if_done(handle, mailbox);
                return Ok(());
            }
            (Progress::Unstarted | Progress::Eager | Progress::Refused, _) => {
                return Err(Cause::BadAnswer);
            }
            (_, Answer::Fragments { receive, offset, len }) => {
                let first_len = self.encoder.first_len(send.buf.len()) as u64;
                (offset.unwrap_or(first_len), len, Way::Fragments { receive })
            }
            (_, Answer::Put { transfer, address, offset, len: len @ 1..=0x7fff_ffff })
                if self.encoder.serves_put() =>
            {
                (offset, Some(len), Way::Put { address, transfer })
            }
            _ => return Err(Cause::BadAnswer),
        };
        if core::mem::take(&mut send.was_offered) {
            send.offer = None;
            send.grant(0, Some(offset), self.max_pieces).ok_or(Cause::BadAnswer)?;
        }
        let range = send.grant(offset, len, self.max_pieces).ok_or(Cause::BadAnswer)?;
        send.progress = Progress::Accepted;
        if !range.is_empty() {
            send.unwritten += 1;
            self.pieces.push_back(Piece { send: handle, range, way });
        }
        self.finish_if_done(handle, mailbox);
        Ok(())
    }

    /// Nothing more can be written. With `spare_written`, the sends that lack only an ack go on.
    pub(super) fn fail(&mut self, error: Error, spare_written: bool, mailbox: &mut Mailbox) {
        let in_batch = self.batch.drain(..).filter_map(|waiter| match waiter {
            Waiter::Receive(token) => Some(token),
            Waiter::Send(_) => None,
        });
        for token in in_batch.chain(self.replies.drain(..).filter_map(|(_, token)| token)) {
            mailbox.set_owes_ack(token, false);
        }
        self.unstarted.clear();
        self.pieces.clear();
        self.body = None;
        let is_written =
            |send: &Send| send.unwritten == 0 && send.granted.prefix() == send.buf.len() as u64;
        for handle in self.in_order(|send| !(spare_written && is_written(send))) {
            self.finish(handle, Err(error), mailbox);
        }
    }

    /// The chosen sends, oldest first.
    fn in_order(&self, is_chosen: impl Fn(&Send) -> bool) -> Vec<Handle> {
        let chosen = self.sends.iter().filter(|(_, send)| is_chosen(send));
        sorted(chosen.map(|(handle, send)| (send.request, handle)))
            .into_iter()
            .map(|send| send.1)
            .collect()
    }

    /// A send's first fragment, or the last of a piece, has been written.
    #[inline]
    fn wrote_frame(&mut self, handle: Handle, mailbox: &mut Mailbox) {
        self.sends.get_mut(handle).expect("it has unwritten frames").unwritten -= 1;
        self.finish_if_done(handle, mailbox);
    }

    #[inline]
    fn finish_if_done(&mut self, handle: Handle, mailbox: &mut Mailbox) {
        let Some(send) = self.sends.get(handle).filter(|send| send.unwritten == 0) else { return };
        let result = match send.progress {
            Progress::Eager => Ok(()),
            Progress::Accepted if send.granted.prefix() == send.buf.len() as u64 => Ok(()),
            Progress::Refused => Err(Error::Refused { peer: self.peer }),
            Progress::Unanswered if self.has_stopped_waiting => {
                Err(Error::Unmatched { peer: self.peer })
            }
            _ => return,
        };
        self.finish(handle, result, mailbox);
    }

    #[inline]
    fn finish(&mut self, handle: Handle, result: Result<(), Error>, mailbox: &mut Mailbox) {
        let Some(send) = self.sends.remove(handle) else { return };
        drop(send.offer);
        mailbox.sent(send.request, send.buf, result);
    }
}

impl Send {
    /// Its header is on its way, with that much of the payload.
    #[inline]
    fn started(&mut self, first_len: usize) {
        self.progress = Progress::Eager;
        if self.wants_answer {
            _ = self.granted.insert(0..first_len as u64);
            self.progress = Progress::Unanswered;
        }
    }

    /// Checks a range that the peer asks for. Without `len` it runs to the end.
    fn grant(&mut self, offset: u64, len: Option<u64>, max_pieces: usize) -> Option<Range<usize>> {
        let whole = self.buf.len() as u64;
        let end = len.map_or(Some(whole), |len| offset.checked_add(len))?;
        if offset > end || end > whole || self.unwritten.max(self.granted.islands()) >= max_pieces {
            return None;
        }
        self.granted.insert(offset..end).ok()?;
        Some(offset as usize..end as usize)
    }
}
