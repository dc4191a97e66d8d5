//! The real libfabric, over each of its software providers.

mod efa;
mod faults;
mod loading;
mod pair;
mod payloads;
mod tokio_handles;

/// Makes one test for each provider from a function that takes the provider's name.
macro_rules! on_each_provider {
    ($($test:ident),*) => {$(
        mod $test {
            $crate::on_each_provider!(@ $test: sockets "sockets", rxm "tcp;ofi_rxm", rxd "udp;ofi_rxd");
        }
    )*};
    (@ $test:ident: $($name:ident $provider:literal),*) => {$(
        #[test]
        #[ignore = "needs libfabric"]
        fn $name() {
            super::$test($provider);
        }
    )*};
}

use on_each_provider;
