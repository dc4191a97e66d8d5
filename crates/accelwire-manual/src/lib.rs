//! The Rust blocks of the README and `docs/`, as doc tests: `cargo test -p accelwire-manual`.
//!
//! Every block is compiled, and one that asserts something is also run, unless it says `no_run`. A
//! block with no `main` is taken as the body of one that returns a `Result`, so it can use `?` and
//! `.await`. `ignore` is refused. Each test is named after its page and line.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
