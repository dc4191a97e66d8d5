//! The Open MPI machines, against recordings, scripted peers and each other.

mod budget;
mod connecting;
mod failures;
mod flows;
mod matching;
mod ptl_defects;
mod recordings;
mod script;
mod upstream_flows;
mod wire;
