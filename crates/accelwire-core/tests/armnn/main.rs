//! Arm NN: real recordings, bad input, and the two ends on a virtual clock.

mod compare;
mod device;
mod framing;
mod host;
mod recordings;
mod summary;
mod timeline;
mod wire;
