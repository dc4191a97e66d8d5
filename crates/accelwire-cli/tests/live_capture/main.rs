//! `mpi inspect` on real jobs, which tcpdump captures in network namespaces of their own.

mod faults;
mod job;
mod pipe;
