//! What is remembered of a connection that has ended or is some other program's, so that its
//! packets are not taken for the start of a new one.

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::wire::ob1::{Frame, Header, Hello, Layout};

use crate::packet::Segment;

pub(super) struct Ignored {
    /// The sequence number of each direction's first byte.
    pub origins: [Option<u32>; 2],
    pub names: [Option<Name>; 2],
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
        let is_other =
            |hello: Hello| !is_copy || self.names[from].is_some_and(|name| name != hello.name);
        self.kind != Kind::Foreign
            && segment.payload.len() == Hello::LEN
            && Hello::decode(segment.payload, layout.byte_order)
                .ok()
                .flatten()
                .is_some_and(is_other)
    }

    /// Whether `segment` is the first to show that it is Open MPI's.
    pub(super) fn is_revealed_by(&mut self, segment: &Segment<'_>, layout: Layout) -> bool {
        let is_revealed = self.kind == Kind::Unknown && is_one_frame(segment, layout);
        if is_revealed {
            self.kind = Kind::Done;
        }
        is_revealed
    }
}

/// Whether `segment`, at `position` in its stream, shows a release whose hello is only a name of
/// eight bytes. Its first message follows, and begins as it does today.
pub(super) fn is_from_old_release(segment: &Segment<'_>, position: u64) -> bool {
    let frame = 8usize.checked_sub(position as usize).and_then(|name| segment.payload.get(name..));
    matches!(frame, Some([tag @ 0x41..=0x43, 1, _, _, _, _, _, _, inner, ..]) if inner == tag)
}

/// Whether `segment` is exactly one ob1 frame. Other programs' segments all but never are.
pub(super) fn is_one_frame(segment: &Segment<'_>, layout: Layout) -> bool {
    let Ok(Some((frame, used))) = Frame::decode(segment.payload, layout) else { return false };
    !matches!(frame.header, Header::Other { .. } | Header::Goodbye)
        && used as u64 + u64::from(frame.payload_len) == segment.len()
}
