//! A rank of a real Open MPI job that links no MPI library.
//!
//!     mpirun --mca pml ob1 --mca btl tcp,self -np 1 ./mpi_program : -np 1 ./echo_rank
//!
//! It returns each message to its sender with the same tag, until every other rank has sent an
//! empty message with tag 0.

use std::collections::{HashSet, VecDeque};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

use accelwire_core::ompi::{Pattern, Tag};
use accelwire_pmix::Job;
use accelwire_socket::ompi::{Config, Endpoint};
use anyhow::{Result, ensure};

const LONGEST_MESSAGE: u64 = 24 << 20;

fn main() -> Result<()> {
    env_logger::init();
    let mut listeners = vec![TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?];
    // A host may have no IPv6.
    listeners.extend(TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)));
    let listening = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;

    let job = Job::join(&listening, accelwire_pmix::Config::default())?;
    let addresses = job.addresses().to_vec();
    let mut endpoint = Endpoint::new(job.name(), listeners, addresses, Config::default())?;
    echo(&mut endpoint)?;
    endpoint.close(None)?;
    Ok(job.finalize()?)
}

fn echo(endpoint: &mut Endpoint) -> Result<()> {
    let mut finished = HashSet::new();
    let mut replies = VecDeque::new();
    while finished.len() + 1 < endpoint.size() as usize {
        let next = endpoint.probe(Pattern::ANY, None)?;
        let (envelope, len) = (next.envelope, next.len);
        ensure!(len <= LONGEST_MESSAGE, "rank {} sent {len} bytes, over 24 MiB", envelope.rank);
        let (message, _) = endpoint.receive(envelope.into(), vec![0; len as usize], None)?;
        if len == 0 && envelope.tag == Tag(0) {
            finished.insert(envelope.rank);
        } else {
            // The sender may send more before it receives, so the reply must not block us.
            replies.push_back(endpoint.start_send(envelope, message));
        }
        for _ in 0..replies.len().min(2) {
            let reply = replies.pop_front().expect("there are that many");
            if endpoint.try_wait(reply)?.is_none() {
                replies.push_back(reply);
            }
        }
    }
    for reply in replies {
        endpoint.wait(reply, None)?;
    }
    Ok(())
}
