//! The Open MPI machines, against recordings, scripted peers and each other.

mod abandoning;
mod budget;
mod buffers;
mod calls;
mod connecting;
mod contract;
mod dialing;
mod failures;
mod flows;
mod matching;
mod mca;
mod ptl_defects;
mod recordings;
mod script;
mod shared_memory;
mod upstream_flows;
mod wire;
