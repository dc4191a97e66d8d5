//! A connection that has ended or is some other program's.

use accelwire_core::Time;
use accelwire_core::ompi::wire::ob1::{Frame, Header, Hello, Layout};

use crate::packet::Segment;

pub(super) struct Ignored {
    /// The sequence number of each direction's first byte.
    pub origins: [Option<u32>; 2],
    /// No copy of its SYN is later than this.
    pub over_by: Time,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It was seen to begin with something other than a hello.
    Foreign,
    /// How it began is unknown.
    Unknown,
    /// It is Open MPI's, and was followed to its end or cannot be followed.
    Done,
}

impl Ignored {
    /// Whether `segment` begins a new connection between the same ports, whose SYN may be missing.
    pub(super) fn is_replaced_by(
        &self,
        from: usize,
        now: Time,
        segment: &Segment<'_>,
        layout: Layout,
    ) -> bool {
        let is_copy = self.origins[from] == Some(segment.start());
        if segment.syn {
            return !is_copy || now > self.over_by;
        }
        self.kind != Kind::Foreign
            && segment.payload.len() == Hello::LEN
            && Hello::decode(segment.payload, layout.byte_order).is_ok()
            && !is_copy
    }

    /// Whether `segment` is the first to give it away as Open MPI's.
    pub(super) fn is_betrayed_by(&mut self, segment: &Segment<'_>, layout: Layout) -> bool {
        let betrayed = self.kind == Kind::Unknown && is_one_frame(segment, layout);
        if betrayed {
            self.kind = Kind::Done;
        }
        betrayed
    }
}

/// Other programs' segments all but never are.
pub(super) fn is_one_frame(segment: &Segment<'_>, layout: Layout) -> bool {
    let Ok(Some((frame, used))) = Frame::decode(segment.payload, layout) else { return false };
    !matches!(frame.header, Header::Other { .. } | Header::Goodbye)
        && used as u64 + u64::from(frame.payload_len) == segment.len()
}
