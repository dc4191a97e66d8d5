//! Debian's Arm NN under `armnn record`, each run in a network namespace of its own.

mod applications;
mod asynchronous;
mod more_applications;
mod preload;
mod stepped;
mod strangers;
