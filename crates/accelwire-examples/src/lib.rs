//! Examples that span adapters or bring their own event loop. They are in `examples/`.
