//! Every transition of both roles. The machines change state only through these tables, and by
//! `close`, which leads from anywhere to [`State::Closed`].

use core::fmt;

use State::*;
use Trigger::*;

/// Where a transmitter, or a receiver with one of its peers, stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// A transmitter is about to call. A receiver does not know this peer.
    Idle,
    /// Asking the peer to start over, with Reset.
    Calling,
    /// A transmitter offers its version, and a receiver waits for that.
    Negotiating,
    /// Waiting for `opened`.
    Opening,
    /// A transmitter waits for `closed`, because the receiver has named another fabric address.
    Reopening,
    /// The probe messages are crossing the fabric.
    Probing,
    /// A transmitter's probe messages have all completed, and it waits for Connected.
    Confirming,
    /// A transmitter has had Connected, and waits for its last completions.
    Draining,
    /// Up.
    Connected,
    /// Up, and a transmitter waits for the Ack of a Ping.
    Pinging,
    /// Waiting for `closed`.
    Resetting,
    /// Ended for good.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// The state's timer ran out, and that is no failure.
    Timer,
    /// Any [`Reason`](super::Reason) to give up.
    Failure,
    /// The Ack of a Reset or a Ping came.
    Acked,
    /// The version is settled, by ProtocolVersion or by an old peer's Reset or Ack.
    Agreed,
    /// A later Ack names another fabric address.
    Moved,
    /// The receiver said something that a Ping can settle.
    Doubt,
    GotReset,
    GotConnected,
    FabricOpened,
    FabricClosed,
    /// The fabric is closed, and the transmitter has not asked for that.
    ClosedUnasked,
    ProbesDone,
}

pub(super) type Table = [(&'static [State], Trigger, State)];

pub(super) const TRANSMITTER: &Table = &[
    (&[Idle], Timer, Calling),
    (&[Calling], Acked, Negotiating),
    (&[Calling, Negotiating], Agreed, Opening),
    (&[Opening], FabricOpened, Probing),
    (&[Opening, Probing, Confirming], Moved, Reopening),
    (&[Reopening], FabricClosed, Opening),
    (&[Probing], ProbesDone, Confirming),
    (&[Probing], GotConnected, Draining),
    (&[Confirming], GotConnected, Pinging),
    (&[Draining], ProbesDone, Pinging),
    (&[Pinging], Acked, Connected),
    (&[Connected], Timer, Pinging),
    (&[Connected], Doubt, Pinging),
    (&[Calling, Negotiating, Opening, Reopening, Probing], Failure, Resetting),
    (&[Confirming, Draining, Pinging, Connected], Failure, Resetting),
    (&[Resetting], FabricClosed, Idle),
];

pub(super) const RECEIVER: &Table = &[
    (&[Idle, Calling, Negotiating, Opening, Probing, Connected], GotReset, Resetting),
    (&[Resetting], FabricClosed, Negotiating),
    (&[Resetting, Negotiating], Agreed, Opening),
    (&[Opening], FabricOpened, Probing),
    (&[Probing], ProbesDone, Connected),
    (&[Opening, Probing, Connected], Failure, Resetting),
    (&[Resetting], ClosedUnasked, Calling),
    (&[Negotiating], Failure, Idle),
    (&[Calling], Timer, Idle),
];

impl State {
    /// Whether payloads may flow.
    pub fn is_up(self) -> bool {
        matches!(self, Connected | Pinging)
    }

    /// Where `trigger` leads from here, if anywhere.
    pub(super) fn after(self, trigger: Trigger, table: &Table) -> Option<State> {
        table.iter().find(|(from, on, _)| *on == trigger && from.contains(&self)).map(|row| row.2)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;
    use alloc::string::String;

    use super::*;

    #[test]
    fn the_manual_draws_these_tables() {
        let manual = include_str!("../../../../../docs/cdi.md");
        for table in [TRANSMITTER, RECEIVER] {
            let edges = table.iter().flat_map(|(from, trigger, to)| {
                from.iter().map(move |from| format!("    {from} --> {to}: {trigger:?}\n"))
            });
            let edges: String = edges.collect();
            let diagram = format!("```mermaid\nstateDiagram-v2\n    [*] --> Idle\n{edges}```");
            assert!(manual.contains(&diagram), "docs/cdi.md should have:\n{diagram}");
        }
    }
}
