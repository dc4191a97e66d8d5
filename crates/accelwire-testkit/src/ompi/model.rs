//! MPI's matching rules as two plain lists.

use accelwire_core::ompi::matching::Matcher;
use accelwire_core::ompi::{Context, Envelope, Pattern, Rank, Tag};

/// Gives the matcher and the lists the same operations, two bytes each, and compares them.
pub fn check_matcher(script: &[u8]) {
    let mut matcher = Matcher::new(script.len() as u64);
    let (mut receives, mut messages) = (Vec::<(Pattern, usize)>::new(), Vec::new());
    let mut ever_posted = Vec::new();
    for (id, &[action, key]) in script.as_chunks().0.iter().enumerate() {
        let envelope = Envelope {
            context: Context((key & 1).into()),
            rank: Rank((key >> 1 & 3).into()),
            tag: Tag(i32::from(key >> 3 & 3) - 1),
        };
        let pattern = Pattern {
            context: envelope.context,
            source: (key & 0x20 == 0).then_some(envelope.rank),
            tag: (key & 0x40 == 0).then_some(envelope.tag),
        };
        let oldest_message = messages.iter().position(|&(e, _)| pattern.fits(e));
        match action % 8 {
            0..3 => {
                let earliest = receives.iter().position(|(p, _)| p.fits(envelope));
                assert_eq!(
                    matcher.match_message(envelope),
                    earliest.map(|at| receives.remove(at).1)
                );
                if earliest.is_none() {
                    matcher.queue_message(envelope, id);
                    messages.push((envelope, id));
                }
            }
            3..6 => {
                assert_eq!(
                    matcher.match_receive(pattern),
                    oldest_message.map(|at| messages.remove(at))
                );
                if oldest_message.is_none() {
                    ever_posted.push((matcher.queue_receive(pattern, id), id));
                    receives.push((pattern, id));
                }
            }
            6 => {
                let found = matcher.probe(pattern).map(|(envelope, &id)| (envelope, id));
                assert_eq!(found, oldest_message.map(|at| messages[at]));
            }
            _ => {
                let Some(&(posted, id)) = ever_posted.iter().rev().nth(usize::from(key % 16))
                else {
                    continue;
                };
                let waiting = receives.iter().position(|receive| receive.1 == id);
                assert_eq!(matcher.cancel(posted), waiting.map(|at| receives.remove(at).1));
            }
        }
    }
    let mut left: Vec<_> = matcher.drain_messages().collect();
    left.sort_by_key(|&(_, id)| id);
    assert_eq!(left, messages);
    assert!(matcher.probe(Pattern::ANY).is_none());
}
