//! Who keeps the recording: the first sender, for as long as it is there.

use alloc::collections::{BTreeSet, VecDeque};
use core::net::SocketAddrV4;
use core::time::Duration;

use super::Notice;
use crate::Time;

/// Plain UDP has no connections whose end would take a name off the list.
const MAX_NAMED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Presence {
    /// Plain UDP tells no more than this.
    HeardAt(Time),
    Up,
    BrokenAt(Time),
    SaidGoodbye,
}

#[derive(Debug, Default)]
pub(super) struct Senders {
    keeper: Option<(SocketAddrV4, Presence)>,
    up: BTreeSet<SocketAddrV4>,
    /// Those that have been left out, with a notice.
    named: BTreeSet<SocketAddrV4>,
    /// Whether the last to leave said goodbye, with nobody else there and nothing recorded.
    left_empty: bool,
}

impl Senders {
    pub(super) fn keeper(&self) -> Option<SocketAddrV4> {
        self.keeper.map(|(peer, _)| peer)
    }

    pub(super) fn has_said_goodbye(&self) -> bool {
        self.keeper.map_or(self.left_empty, |(_, presence)| presence == Presence::SaidGoodbye)
    }

    pub(super) fn connected(&mut self, peer: SocketAddrV4) {
        self.up.insert(peer);
        self.left_empty = false;
        self.set_presence(peer, Presence::Up);
    }

    pub(super) fn disconnected(&mut self, now: Time, peer: SocketAddrV4, goodbye: bool) {
        self.up.remove(&peer);
        self.named.remove(&peer);
        self.left_empty = goodbye && self.up.is_empty();
        self.set_presence(
            peer,
            if goodbye { Presence::SaidGoodbye } else { Presence::BrokenAt(now) },
        );
    }

    /// Whether `peer` has the recording, or gets it now.
    pub(super) fn admit(
        &mut self,
        now: Time,
        peer: SocketAddrV4,
        return_timeout: Duration,
        notices: &mut VecDeque<Notice>,
    ) -> bool {
        if let Some((keeper, presence)) = self.keeper.filter(|&(keeper, _)| keeper != peer) {
            let may_return = |since| now.since(since) < return_timeout;
            let is_kept = match presence {
                Presence::Up => true,
                Presence::HeardAt(time) => may_return(time),
                // A newcomer is most likely the same program, restarted on another port.
                Presence::BrokenAt(time) => may_return(time) && self.named.contains(&peer),
                Presence::SaidGoodbye => false,
            };
            if is_kept {
                if self.named.len() < MAX_NAMED && self.named.insert(peer) {
                    notices.push_back(Notice::OtherSender { peer, keeper });
                }
                return false;
            }
            self.named.remove(&peer);
            notices.push_back(Notice::NewSender { peer, previous: keeper });
        }
        let presence = if self.up.contains(&peer) { Presence::Up } else { Presence::HeardAt(now) };
        self.keeper = Some((peer, presence));
        true
    }

    fn set_presence(&mut self, peer: SocketAddrV4, presence: Presence) {
        if self.keeper() == Some(peer) {
            self.keeper = Some((peer, presence));
        }
    }
}
