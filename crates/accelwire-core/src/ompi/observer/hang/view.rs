//! Tells which of a job's traffic the watch may have missed.
//!
//! Shared memory is never seen, nor is what passes between two hosts that have no capture.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::IpAddr;

use crate::ompi::Rank;
use crate::ompi::observer::Job;

pub(super) type Host = Option<IpAddr>;

pub(super) struct View<'a> {
    pub job: &'a Job,
    /// How many ranks each host has been seen to have.
    pub hosts: BTreeMap<Host, usize>,
    /// The first two hosts whose traffic would not show. They may be the same.
    hidden: Option<(Host, Host)>,
    /// A host that is known to have no capture. It may have ranks that talk only among themselves.
    unwatched: Option<Host>,
}

impl<'a> View<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        let mut hosts = BTreeMap::new();
        job.members.iter().for_each(|member| *hosts.entry(member.host).or_default() += 1);
        let mut view = Self { job, hosts, hidden: None, unwatched: None };
        let linked: BTreeSet<_> =
            job.by_ends.keys().map(|&(a, b)| (view.host(a), view.host(b))).collect();
        let watched = job.members.iter().filter(|member| member.is_watched);
        let watched: BTreeSet<_> = watched.map(|member| member.host).collect();

        let unlinked = view.hosts.iter().filter(|&(&host, _)| !linked.contains(&(host, host)));
        let within =
            unlinked.clone().filter(|&(_, &ranks)| ranks > 1).map(|(&host, _)| (host, host));
        let unwatched: Vec<_> =
            unlinked.map(|(&host, _)| host).filter(|host| !watched.contains(host)).collect();
        let between = unwatched
            .iter()
            .enumerate()
            .flat_map(|(at, &a)| unwatched[at + 1..].iter().map(move |&b| (a, b)));
        view.hidden = within.chain(between).find(|hosts| !linked.contains(hosts));
        view.unwatched = unwatched.first().copied().filter(|_| !watched.is_empty());
        view
    }

    pub(super) fn host(&self, rank: Rank) -> Host {
        self.job.member(rank)?.host
    }

    /// Whether every message between the ranks that have been seen would have been seen too.
    pub(super) fn sees_all_links(&self) -> bool {
        self.hidden.is_none()
            && self.unwatched.is_none()
            && !self.job.has_gap
            && !self.job.lacks_link
    }

    /// Whether nothing suggests that any message or rank was missed.
    pub(super) fn is_whole(&self) -> bool {
        self.sees_all_links() && self.unseen_ranks() == 0
    }

    /// How many ranks below the highest have not been seen. The wire does not give a job's size.
    pub(super) fn unseen_ranks(&self) -> u64 {
        let size = self.job.by_rank.last_key_value().map_or(0, |(rank, _)| u64::from(rank.0) + 1);
        size - self.job.by_rank.len() as u64
    }

    pub(super) fn lowest_unseen_rank(&self) -> Rank {
        let seen = self.job.by_rank.keys().zip(0..).take_while(|&(rank, number)| rank.0 == number);
        Rank(seen.count() as u32)
    }

    pub(super) fn describe(&self) -> Option<String> {
        let name = |host: Host| host.map_or("one host".into(), |host| host.to_string());
        let (what, how) = match self.hidden {
            Some((a, b)) if a == b => {
                (format!("nothing is seen between the ranks on {}", name(a)), EVERY_HOST)
            }
            Some((a, b)) => {
                (format!("nothing is seen between {} and {}", name(a), name(b)), EVERY_HOST)
            }
            None if self.job.has_gap => (
                "some of its headers are missing".into(),
                "Capture whole packets, in both directions",
            ),
            None if self.job.lacks_link => (
                "a connection that may be its own is missing".into(),
                "Start the capture before the job, with `-i any`",
            ),
            None if self.unseen_ranks() > 0 => {
                (format!("nothing is seen of rank {}", self.lowest_unseen_rank()), EVERY_HOST)
            }
            None => (format!("there is no capture from {}", name(self.unwatched?)), EVERY_HOST),
        };
        Some(format!("{what}. {how}."))
    }
}

const EVERY_HOST: &str = "Run the job with `--mca pml ob1 --mca btl tcp,self`, capture on every host \
                          with `-i any`, and read all the files together";
