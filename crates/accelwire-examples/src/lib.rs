//! Examples that span adapters or bring their own event loop. They are in `examples/`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/fuzzing.md")]
struct TheFuzzingPageIsTested;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/mpirun.md")]
struct TheMpirunPageIsTested;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/cdi.md")]
struct TheCdiPageIsTested;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/collectives.md")]
struct TheCollectivesPageIsTested;
