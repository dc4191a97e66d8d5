//! No parameter file makes joining a job panic, or puts a control character in a message.

#![no_main]

use accelwire_core::ompi::endpoint;
use accelwire_core::ompi::mca::{Installation, Interface, Params, Site};
use accelwire_core::ompi::wire::modex::Release;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let is_one_line = |message: String| assert!(!message.contains(char::is_control), "{message}");
    let text = String::from_utf8_lossy(file);
    let installation = Installation::from_ompi_info(&text).unwrap_or_default();
    // The file serves as the environment too, with a variable on each line.
    let environment = text.lines().filter_map(|line| line.split_once('='));
    let params = Params::read(environment, &installation, |_| Some(file.to_vec()));
    params.warnings().for_each(is_one_line);

    let eth0 = Interface::new("eth0", 2, [10, 0, 0, 1].into(), 8);
    for series in [Release::V4_1, Release::V5_0] {
        let joined = Site::new(series, params.clone(), installation.clone()).and_then(|site| {
            assert!(!site.ports(eth0.ip).is_empty() && site.init_fences().len() <= 4);
            let mut config = endpoint::Config::default();
            site.configure(&mut config, &[0, 1]);
            config.collective.refusal.into_iter().for_each(is_one_line);
            site.usable_addresses(std::slice::from_ref(&eth0), false)
        });
        joined.err().into_iter().for_each(|error| is_one_line(error.to_string()));
    }
});
