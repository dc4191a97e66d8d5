//! Open MPI's collectives and communicators: the plans, the reductions, and endpoints that run them.

mod communicators;
mod elements;
mod grids;
mod hosts;
mod in_flight;
mod job;
mod one_host;
mod plans;
mod reductions;
mod running;
mod scale;
