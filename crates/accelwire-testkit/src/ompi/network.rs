//! The ranks of a job, joined through memory.

use accelwire_core::ompi::endpoint::{Config, Link};

use super::Harness;

/// A job whose links are as narrow as its ranks' [`window`](Harness::window)s.
#[derive(Debug)]
pub struct Network {
    /// The ranks, by number.
    pub ranks: Vec<Harness>,
    /// Each direction of each connection, from one rank's link to another's.
    paths: Vec<[(usize, Link); 2]>,
    rng: fastrand::Rng,
}

impl Network {
    /// `seed` decides the order in which bytes and dials arrive.
    pub fn new(size: u32, config: &Config, seed: u64) -> Self {
        let ranks = (0..size).map(|rank| Harness::new(rank, size, config.clone())).collect();
        Self { ranks, paths: Vec::new(), rng: fastrand::Rng::with_seed(seed) }
    }

    /// Gives every rank and every path one turn, and says whether anything moved.
    pub fn step(&mut self) -> bool {
        let mut moved = false;
        for from in 0..self.ranks.len() {
            moved |= self.ranks[from].run();
            for (link, peer, _) in std::mem::take(&mut self.ranks[from].dials) {
                let to = peer.0 as usize;
                let ends = [(from, link), (to, self.ranks[to].accept())];
                self.paths.extend([ends, [ends[1], ends[0]]]);
                moved = true;
            }
        }
        self.rng.shuffle(&mut self.paths);
        for [(from, out), (to, into)] in self.paths.clone() {
            // A receiver that is not reading holds the sender up.
            if !self.ranks[to].wire(into).input.is_empty() || self.ranks[to].wire(into).ended {
                continue;
            }
            let bytes = self.ranks[from].output(out);
            if !bytes.is_empty() {
                self.ranks[to].feed(into, &bytes);
                moved = true;
            } else if self.ranks[from].wire(out).output_closed {
                self.ranks[to].end(into);
                moved = true;
            }
        }
        moved || self.ranks.iter().any(|rank| rank.endpoint.has_shared_news())
    }

    /// Steps until nothing moves.
    pub fn settle(&mut self) {
        while self.step() {}
    }
}
