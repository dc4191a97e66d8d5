//! Open MPI: real jobs, recorded ones, and endpoints joined through memory.

pub mod mpirun;
