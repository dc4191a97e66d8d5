//! Our ranks in real jobs of Open MPI 4.1 and 5.0, on one to three hosts. They need root.

mod corners;
mod heat;
mod job;
mod launchers;
mod messages;
mod params;
mod patience;
mod releases;
mod scripts;
mod shared_memory;
mod site;
mod unsupported;
