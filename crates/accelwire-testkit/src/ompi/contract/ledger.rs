//! What was sent, what its sender was told, and what has been received.

use std::collections::BTreeSet;

use accelwire_core::ompi::endpoint::{Error, Status};
use accelwire_core::ompi::{Rank, Tag};

use crate::ompi::payload;

#[derive(Default)]
pub(super) struct Ledger {
    pub messages: Vec<Message>,
    /// Every receive that was posted, with its rank.
    pub wishes: Vec<(usize, Wish)>,
    /// Every receive that has failed with the news that the rank it names has gone.
    pub bereft: Vec<(usize, Wish)>,
    /// Senders that have had the failure of a send, each with its destination.
    pub told: BTreeSet<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct Message {
    pub from: usize,
    pub to: usize,
    /// 0 is the world, and the others are its duplicates in order.
    pub communicator: usize,
    pub tag: Tag,
    pub len: usize,
    pub result: Option<Result<(), Error>>,
    pub is_received: bool,
}

/// What a receive asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    pub communicator: usize,
    pub source: Option<Rank>,
    pub tag: Option<Tag>,
    pub capacity: Option<usize>,
}

impl Wish {
    fn fits(self, message: &Message) -> bool {
        self.communicator == message.communicator
            && self.source.is_none_or(|source| source.0 as usize == message.from)
            && self.tag.is_none_or(|tag| tag == message.tag)
    }
}

impl Ledger {
    /// A message's bytes, which begin with its number. Its last eight are unlike any other's.
    pub(super) fn bytes(&self, number: usize) -> Vec<u8> {
        let mut bytes = payload(self.messages[number].len, number as u64);
        bytes[..2].copy_from_slice(&(number as u16).to_le_bytes());
        bytes
    }

    /// Whether it needs a matching receive, and none was ever posted.
    pub(super) fn was_never_matched(&self, message: &Message) -> bool {
        let fits = |&(rank, wish): &(usize, Wish)| rank == message.to && wish.fits(message);
        message.len > super::EAGER_LEN && !self.wishes.iter().any(fits)
    }

    pub(super) fn sent(&mut self, number: usize, result: Result<(), Error>) {
        let message = &mut self.messages[number];
        message.result = Some(result);
        if let Err(Error::Peer { .. }) = result {
            self.told.insert((message.from, message.to));
        }
    }

    /// Checks a message that `rank` has got, while its `earlier` receives had not given theirs.
    pub(super) fn received(
        &mut self,
        (rank, wish): (usize, Wish),
        earlier: &[Wish],
        buf: &[u8],
        status: Status,
    ) {
        let number = usize::from(u16::from_le_bytes([buf[0], buf[1]]));
        let (message, bytes) = (&self.messages[number], self.bytes(number));
        assert!(message.to == rank && wish.fits(message), "{wish:?} got {message:?}");
        assert!(!message.is_received, "{message:?} came twice");
        let got = (status.envelope.rank.0 as usize, status.envelope.tag, status.len as usize);
        assert_eq!(got, (message.from, message.tag, message.len));
        let stored = wish.capacity.unwrap_or(usize::MAX).min(bytes.len());
        assert!(buf.len() == wish.capacity.unwrap_or(stored) && buf[..stored] == bytes[..stored]);

        // Only an earlier receive can have an older message that this one fits, or have told of its loss.
        let bereft = self
            .bereft
            .iter()
            .filter(|(it, wish)| *it == rank && wish.source == Some(status.envelope.rank));
        let earlier = Vec::from_iter(earlier.iter().chain(bereft.map(|(_, wish)| wish)));
        let is_overtaken = |older: &&Message| {
            (older.from, older.to, older.is_received) == (message.from, rank, false)
                && older.result == Some(Ok(()))
                && wish.fits(older)
        };
        let overtaken: Vec<_> = self.messages[..number].iter().filter(is_overtaken).collect();
        assert!(
            overtaken.len() <= earlier.len()
                && overtaken.iter().all(|older| earlier.iter().any(|wish| wish.fits(older))),
            "{message:?} overtook {overtaken:?}"
        );
        self.messages[number].is_received = true;
    }
}
