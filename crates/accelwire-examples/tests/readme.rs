//! The README's programs are the examples `allreduce` and `layer_times`.

use std::io::Write;
use std::net::Shutdown;
use std::process::Command;
use std::time::Duration;

use accelwire_testkit::armnn::device_stream;
use accelwire_testkit::process::{Running, example};

#[test]
fn the_readme_shows_the_examples_as_they_are() {
    for example in
        [include_str!("../examples/allreduce.rs"), include_str!("../examples/layer_times.rs")]
    {
        let (_heading, program) = example.split_once("\n\n").unwrap();
        assert!(include_str!("../../../README.md").contains(program));
    }
}

#[test]
fn it_times_each_layer_of_a_real_recording() {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    let mut program = Running::start(Command::new(example("layer_times")).arg(&name));
    program.line().unwrap();
    let mut application = accelwire_socket::armnn::connect(&name).unwrap();
    application.write_all(&device_stream("basic")).unwrap();
    application.shutdown(Shutdown::Write).unwrap();
    assert!(program.wait(Duration::from_secs(60)).success());
    let lines = Vec::from_iter(std::iter::from_fn(|| program.line()));
    assert_eq!((lines.len(), &*lines[0]), (15, r#"Some("in") took Some(17646) ns"#));
}
