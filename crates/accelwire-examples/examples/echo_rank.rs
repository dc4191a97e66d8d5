//! A rank of a real Open MPI job that links no MPI library.
//!
//!     mpirun -np 1 ./mpi_program : -np 1 ./echo_rank
//!
//! It returns each message to its sender with the same tag, until every other rank has sent an
//! empty message with tag 0.

use std::collections::{HashSet, VecDeque};

use accelwire::ompi::{self, Endpoint, Pattern, Tag};
use anyhow::{Result, ensure};

const LONGEST_MESSAGE: u64 = 24 << 20;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let mut rank = ompi::join()?;
    echo(&mut rank)?;
    Ok(rank.finalize()?)
}

fn echo(endpoint: &mut Endpoint) -> Result<()> {
    let mut finished = HashSet::new();
    let mut replies = VecDeque::new();
    let mut spare_buffer = Vec::new();
    while finished.len() + 1 < endpoint.size() as usize {
        let next = endpoint.probe(Pattern::ANY, None)?;
        let (envelope, len) = (next.envelope, next.len);
        ensure!(len <= LONGEST_MESSAGE, "rank {} sent {len} bytes, over 24 MiB", envelope.rank);
        let buffer = std::mem::take(&mut spare_buffer);
        let (message, _) = endpoint.receive_resized(envelope.into(), buffer, None)?;
        if len == 0 && envelope.tag == Tag(0) {
            finished.insert(envelope.rank);
        } else {
            // The sender may send more before it receives, so the reply must not block us.
            replies.push_back(endpoint.start_send(envelope, message));
        }
        // Looking at two replies for each new one keeps the queue short.
        for _ in 0..replies.len().min(2) {
            let reply = replies.pop_front().expect("there are that many");
            match endpoint.try_wait(reply)? {
                Some(done) => spare_buffer = done.buf,
                None => replies.push_back(reply),
            }
        }
    }
    for reply in replies {
        endpoint.wait(reply, None)?;
    }
    Ok(())
}
