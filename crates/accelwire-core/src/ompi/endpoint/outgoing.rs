//! All that waits to go to one peer. It belongs to no link, so it outlasts a failed dial.
//!
//! Output leaves in batches: replies, then new messages, then one piece of a large message. Small
//! payloads are copied into the batch, and that piece is written from the caller's own buffer.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

use super::buffers::Payload;
use super::delay::sorted;
use super::encoder::{Encoder, First};
use super::mailbox::Mailbox;
use super::{Cause, Config, Error, Request, Stage};
use crate::ompi::handles::HandleTable;
use crate::ompi::reassembly::{Ack, Answer, Token};
use crate::ompi::wire::Handle;
use crate::ompi::{Envelope, Rank};
use crate::support::Ranges;

/// A batch takes no further message once it is this long.
const BATCH_LEN: usize = 128 << 10;

/// A first fragment of this size is not copied if it would end the batch anyway.
const MIN_UNCOPIED_LEN: usize = 32 << 10;

pub(super) struct Outgoing {
    peer: Rank,
    encoder: Encoder,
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
            (_, Answer::Put { transfer, address, offset, len: len @ 1..=0x7fff_ffff }) => {
                (offset, Some(len), Way::Put { address, transfer })
            }
            _ => return Err(Cause::BadAnswer),
        };
        let range = send.grant(offset, len, self.max_pieces).ok_or(Cause::BadAnswer)?;
        send.progress = Progress::Accepted;
        if !range.is_empty() {
            send.unwritten += 1;
            self.pieces.push_back(Piece { send: handle, range, way });
        }
        self.finish_if_done(handle, mailbox);
        Ok(())
    }

    /// Adds to the batch in `out`, unless a body already ends it.
    #[inline]
    pub(super) fn fill(&mut self, out: &mut Vec<u8>, mailbox: &Mailbox) {
        if self.body.is_some() {
            return;
        }
        // A PUT's FIN follows its data directly.
        if let Some(&Piece { way: Way::PutDone { .. }, .. }) = self.pieces.front() {
            self.add_piece(out);
        }
        for (ack, receive) in self.replies.drain(..) {
            ack.encode(out);
            self.batch.extend(receive.map(Waiter::Receive));
        }
        while out.len() < BATCH_LEN
            && let Some(handle) = self.unstarted.pop_front()
        {
            self.add_first(handle, out, mailbox);
        }
        self.add_piece(out);
    }

    /// The part of a caller's buffer that follows the batch's own bytes.
    #[inline]
    pub(super) fn body<'a>(&'a self, mailbox: &'a Mailbox) -> &'a [u8] {
        let Some((handle, range)) = &self.body else { return &[] };
        self.sends.get(*handle).map_or(&[], |send| &mailbox.payload(&send.buf)[range.clone()])
    }

    /// Notes that `n` more bytes of the body were written. Unless some of the batch `is_left`, it
    /// ends what waited only for that. It says whether that let a send succeed.
    #[inline]
    pub(super) fn written(&mut self, n: usize, is_left: bool, mailbox: &mut Mailbox) -> bool {
        if let Some((_, range)) = &mut self.body {
            range.start += n;
        }
        if is_left {
            return false;
        }
        let sent_before = mailbox.stats.messages_sent;
        self.body = None;
        let mut batch = mem::take(&mut self.batch);
        for waiter in batch.drain(..) {
            match waiter {
                Waiter::Receive(token) => mailbox.set_owes_ack(token, false),
                Waiter::Send(handle) => {
                    self.sends.get_mut(handle).expect("it has unwritten frames").unwritten -= 1;
                    self.finish_if_done(handle, mailbox);
                }
            }
        }
        self.batch = batch;
        mailbox.stats.messages_sent > sent_before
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

    #[inline]
    fn add_first(&mut self, handle: Handle, out: &mut Vec<u8>, mailbox: &Mailbox) {
        let send = self.sends.get_mut(handle).expect("it has unwritten frames");
        let Send { envelope, source, sequence, wants_answer, .. } = *send;
        let payload = mailbox.payload(&send.buf);
        let (len, first_len) = (payload.len(), self.encoder.first_len(payload.len()));
        self.encoder
            .first(First { envelope, source, sequence, send: handle, len, wants_answer }, out);
        if first_len >= MIN_UNCOPIED_LEN && self.unstarted.is_empty() && self.pieces.is_empty() {
            self.body = Some((handle, 0..first_len));
        } else {
            out.extend_from_slice(&payload[..first_len]);
        }
        send.progress = Progress::Eager;
        if wants_answer {
            _ = send.granted.insert(0..first_len as u64);
            send.progress = Progress::Unanswered;
        }
        self.batch.push(Waiter::Send(handle));
    }

    /// Adds one frame of the oldest piece. Its send hears of the batch only after the last one.
    fn add_piece(&mut self, out: &mut Vec<u8>) {
        let Some(piece) = self.pieces.front_mut() else { return };
        let (send, range) = (piece.send, piece.range.clone());
        match piece.way {
            Way::Put { address, transfer } => {
                self.encoder.put_data(address, range.len(), out);
                self.body = Some((send, range));
                piece.way = Way::PutDone { transfer };
                return;
            }
            Way::PutDone { transfer } => self.encoder.put_done(transfer, range.len(), out),
            Way::Fragments { receive } => {
                let len = range.len().min(self.encoder.fragment_len());
                self.encoder.fragment((send, receive), range.start, len, out);
                piece.range.start += len;
                self.body = Some((send, range.start..piece.range.start));
                if !piece.range.is_empty() {
                    return;
                }
            }
        }
        self.pieces.pop_front();
        self.batch.push(Waiter::Send(send));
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
        mailbox.sent(send.request, send.buf, result);
    }
}

impl Send {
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
