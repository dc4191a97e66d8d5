//! Open MPI's collectives and communicators: the plans, the reductions, and endpoints that run them.

mod plans;
mod reductions;
