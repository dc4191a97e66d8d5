//! The example `frames_over_cdi` sends each frame only once it is whole.

use std::process::Command;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_socket::cdi::Receiver;
use accelwire_testkit::process::{Running, example};

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn frames_arrive_whole_and_the_abandoned_one_never_does() {
    let mut command = Command::new(example("frames_over_cdi"));
    let mut receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::default()).unwrap();
    let mut sender = Running::start(command.arg(receiver.local_addr().to_string()));
    for number in [1, 2, 4, 5, 6] {
        let payload = loop {
            let event = receiver.next_event(Some(PATIENCE)).unwrap().expect("a frame comes");
            if let Event::Payload { payload, .. } = event {
                break payload;
            }
        };
        assert_eq!(payload.metadata.user_data, u64::from(number));
        assert!(payload.data == vec![number; 460_800], "frame {number} left before it was drawn");
    }
    receiver.close(Some(PATIENCE)).unwrap();
    assert!(sender.wait(PATIENCE).success());
}

#[test]
fn without_an_address_it_receives_its_own_frames() {
    let output = Command::new(example("frames_over_cdi")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(text.matches("arrived with 460800 of 460800 bytes").count(), 5, "{text}");
    assert!(text.contains("frame 3: abandoned"), "{text}");
}
