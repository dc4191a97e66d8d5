//! The adapter over real netlink sockets: against the emulator, and against this kernel's `nlctrl`.

mod emulated;
mod event_loop;
mod fabric;
mod kernel;
mod metrics;
mod sysfs;
mod transport;
