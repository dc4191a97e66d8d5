//! The driving contract as a trait, for I/O code that serves more than one machine.
//!
//! Why the machines have this shape:
//!
//! | Instead of | Because |
//! |---|---|
//! | One `Step` for all | `Dial` would be an event, and a `_ => {}` would drop it |
//! | Events that borrow the machine | Holding one would stop you from giving a command |
//! | An output buffer of the caller's | A receive can owe a reply on any link |
//! | Not reading while output is full | Two peers that flood each other deadlock |
//! | One Open MPI machine for each link | Links share the matcher and the sequence numbers |
//! | `poll` noticing a long absence by itself | A simulation's clock jumps too, and its timers must then run out |

use core::net::SocketAddrV4;

use crate::{Failure, Time};

/// What `poll` asks for, in a machine that has one socket and no other duty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<E> {
    /// Take note of this.
    Event(E),
    /// Write `write_buf`.
    Write,
    /// Sleep until there is input, room to write or a command, or until this time.
    Wait(Option<Time>),
}

/// What every driven machine has. See [the rules](crate#the-rules).
///
/// Each machine has these as methods of its own, without the arguments that it has no use for. You
/// need the trait only to write one piece of I/O code for several machines.
pub trait Driven {
    /// What [`poll`](Self::poll) asks for.
    type Step;
    /// Names a socket. It is `()` where the machine has only one.
    type Channel: Copy;
    /// Names where input came from: the channel, and on a UDP socket also the sender.
    type Source: Copy;

    /// Does the work that commands, input and time have made, and says what to do next.
    fn poll(&mut self, now: Time) -> Self::Step;

    /// Says that you may have been busy with other things since the last `poll`. Call it before
    /// the next one.
    ///
    /// If you are more than a second late for the deadline, the time away does not count against
    /// any peer, whose answer may long have been waiting in a socket.
    fn resume(&mut self, now: Time);

    /// Where the next input from `channel` goes. `None` means "do not read now".
    fn read_buf(&mut self, channel: Self::Channel) -> Option<&mut [u8]>;

    /// For a vectored read that saves a copy: puts places for the next input at the front of
    /// `bufs`, and says how many. With 0, use [`read_buf`](Self::read_buf).
    #[inline]
    fn read_bufs<'a>(&'a mut self, _channel: Self::Channel, _bufs: &mut [&'a mut [u8]]) -> usize {
        0
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf), or into `read_bufs`.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    fn read_done(&mut self, source: Self::Source, n: usize);

    /// What to write to `channel` next. It may be empty.
    fn write_buf(&self, channel: Self::Channel) -> &[u8];

    /// For a vectored write: puts [`write_buf`](Self::write_buf) and what follows it at the front
    /// of `bufs`, and says how many places it filled. None of them is empty.
    fn write_bufs<'a>(&'a self, channel: Self::Channel, bufs: &mut [&'a [u8]]) -> usize {
        match (self.write_buf(channel), bufs.first_mut()) {
            ([], _) | (_, None) => 0,
            (bytes, Some(first)) => {
                *first = bytes;
                1
            }
        }
    }

    /// Where the next datagram goes, if the machine has a UDP socket and a datagram for it.
    fn write_to(&self) -> Option<SocketAddrV4> {
        None
    }

    /// Notes that `n` bytes of the output were written.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    fn write_done(&mut self, channel: Self::Channel, n: usize);

    /// Reports that a call on `channel` failed.
    ///
    /// After a failed write, write no more but go on reading: what the peer had sent is still there.
    fn failed(&mut self, channel: Self::Channel, failure: Failure);
}
