//! The kinds of file that `cdi tx` reads and `cdi rx` writes.

pub mod data_lines;
pub mod wav;
pub mod y4m;
