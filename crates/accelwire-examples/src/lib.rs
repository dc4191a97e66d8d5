//! Examples that span adapters or bring their own event loop. They are in `examples/`.

/// The code in the manual is tested too.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/fuzzing.md")]
    struct Fuzzing;
}
