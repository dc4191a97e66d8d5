//! Runs a script of facts through a `Set` and through a model that searches the whole history for
//! each answer. The fuzz target `fence_set` shares it.

use core::task::Poll;

use accelwire_core::Time;
use accelwire_core::fence::{Error, Need, Readiness, Set, State};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Signalled,
    Failed(i32),
    Abandoned,
    Bad,
    NotAFence,
    TimedOut { pending: usize },
    Empty,
}

type Verdict = Option<(usize, Outcome)>;

struct Model {
    needs: Vec<Need>,
    finished: Vec<(usize, Outcome)>,
    given: usize,
    dropped: u64,
}

/// The first byte is the number of fences. Then each four bytes are an action, an index and two
/// arguments.
pub fn check(script: &[u8]) {
    let Some((&count, script)) = script.split_first() else { return };
    let count = usize::from(count % 24);
    let mut set = Set::new(count);
    let mut model =
        Model { needs: vec![Need::Nothing; count], finished: Vec::new(), given: 0, dropped: 0 };
    for &[action, index, a, b] in script.as_chunks().0 {
        let index = usize::from(index) % (count + 1);
        let (now, deadline) = (Time(a.into()), (b < 128).then_some(Time(b.into())));
        let expired = deadline.is_some_and(|deadline| deadline <= now);
        match action % 8 {
            0..4 => {
                // Errors are made rare, or they would end nearly every fence.
                let bits = u32::from(a) & if action % 8 == 0 { 0xff } else { 0x15 };
                assert_eq!(set.ready(index, Readiness(bits)), model.ready(index, bits));
            }
            4 | 5 => {
                let members = [a, b].map(|status| i32::from(status.cast_signed()));
                let members = &members[..usize::from(action / 8 % 3)];
                set.status(index, members.iter().copied());
                let error = members.iter().find(|&&status| status < 0);
                let outcome = error.map_or(Outcome::Signalled, |status| Outcome::Failed(-status));
                model.finish(index, outcome, model.needs.get(index) == Some(&Need::Status));
            }
            6 if action >= 128 => {
                set.not_a_fence(index);
                model.finish(index, Outcome::NotAFence, true);
            }
            6 => {
                set.no_fence(index);
                model.finish(index, Outcome::Signalled, true);
            }
            _ => compare_next(&mut set, &mut model, now, deadline),
        }
        let all = set.all(now, deadline).map_ok(|()| 0);
        assert_eq!(verdict(all), model.all(expired));
        assert_eq!(verdict(set.any(now, deadline)), model.any(expired));
        assert_eq!(Vec::from_iter(set.pending()), model.pending());
        assert_eq!(set.state(index) == Some(State::Pending), model.pending().contains(&index));
    }
    let stats = set.stats();
    let signalled = model.finished.iter().filter(|(_, outcome)| *outcome == Outcome::Signalled);
    assert_eq!(stats.signalled, signalled.count() as u64);
    assert_eq!(stats.signalled + stats.unsuccessful, model.finished.len() as u64);
    assert_eq!(stats.dropped_unexpected, model.dropped);
}

fn compare_next(set: &mut Set, model: &mut Model, now: Time, deadline: Option<Time>) {
    match set.next_finished(now, deadline) {
        Poll::Ready(Ok(Some(next))) => {
            let seen = verdict(Poll::Ready(next.result.map(|()| next.index)));
            assert_eq!(seen, Some(model.finished[model.given]));
            assert_eq!(next.index, model.finished[model.given].0);
            model.given += 1;
        }
        Poll::Ready(Ok(None)) => assert_eq!(model.given, model.needs.len()),
        waiting => {
            assert_eq!(model.given, model.finished.len());
            let expired = deadline.is_some_and(|deadline| deadline <= now);
            assert_eq!(verdict(waiting.map_ok(|_| 0)), model.wait(expired));
        }
    }
}

fn verdict(poll: Poll<Result<usize, Error>>) -> Verdict {
    let Poll::Ready(result) = poll else { return None };
    Some(match result {
        Ok(index) => (index, Outcome::Signalled),
        Err(Error::Failed { index, errno, .. }) => (index, Outcome::Failed(errno)),
        Err(Error::Abandoned { index, .. }) => (index, Outcome::Abandoned),
        Err(Error::BadDescriptor { index, .. }) => (index, Outcome::Bad),
        Err(Error::NotAFence { index, .. }) => (index, Outcome::NotAFence),
        Err(Error::TimedOut { index, pending, .. }) => (index, Outcome::TimedOut { pending }),
        Err(Error::Empty) => (0, Outcome::Empty),
        Err(other) => panic!("{other}"),
    })
}

impl Model {
    fn ready(&mut self, index: usize, bits: u32) -> Need {
        if !self.pending().contains(&index) {
            self.dropped += 1;
            return Need::Nothing;
        }
        let [input, output, error, hangup, invalid] = [1, 4, 8, 16, 32].map(|bit| bits & bit != 0);
        let step = match () {
            () if invalid => Ok(Outcome::Bad),
            () if error => Ok(Outcome::Failed(5)),
            () if input && (output || hangup) => Ok(Outcome::Signalled),
            () if input => Err(Need::Status),
            () if hangup && self.needs[index] == Need::SecondLook => Ok(Outcome::Abandoned),
            () if hangup => Err(Need::SecondLook),
            () => return Need::Nothing,
        };
        self.finished.extend(step.map(|outcome| (index, outcome)));
        self.needs[index] = step.err().unwrap_or(Need::Nothing);
        self.needs[index]
    }

    fn finish(&mut self, index: usize, outcome: Outcome, expected: bool) {
        if expected && self.pending().contains(&index) {
            self.finished.push((index, outcome));
        } else {
            self.dropped += 1;
        }
    }

    fn pending(&self) -> Vec<usize> {
        (0..self.needs.len()).filter(|&i| self.finished.iter().all(|done| done.0 != i)).collect()
    }

    fn lowest(&self, signalled: bool) -> Verdict {
        let kind = self.finished.iter().filter(|done| (done.1 == Outcome::Signalled) == signalled);
        kind.copied().min_by_key(|done| done.0)
    }

    fn all(&self, expired: bool) -> Verdict {
        let success = self.pending().is_empty().then_some((0, Outcome::Signalled));
        self.lowest(false).or(success).or_else(|| self.wait(expired))
    }

    fn any(&self, expired: bool) -> Verdict {
        let empty = self.needs.is_empty().then_some((0, Outcome::Empty));
        self.lowest(true).or(self.lowest(false)).or(empty).or_else(|| self.wait(expired))
    }

    fn wait(&self, expired: bool) -> Verdict {
        let pending = self.pending();
        assert!(!pending.is_empty(), "a wait for nothing");
        expired.then_some((pending[0], Outcome::TimedOut { pending: pending.len() }))
    }
}
