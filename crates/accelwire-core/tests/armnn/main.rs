//! Arm NN: real recordings, bad input, and the two ends on a virtual clock.

mod device;
mod framing;
mod host;
mod recordings;
mod timeline;
mod wire;
