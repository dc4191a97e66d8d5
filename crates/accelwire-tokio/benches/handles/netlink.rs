//! One request at a time to the kernel's `nlctrl` family.

use accelwire_core::netlink::client::Request;
use accelwire_core::netlink::wire::{control, write_attributes};
use accelwire_testkit::ratio::seconds;

use crate::{TARGET, block_on, compare};

const REQUESTS: usize = 30_000;

pub fn run() {
    let tokio = || {
        block_on(async {
            let (client, mut buf) =
                (accelwire_tokio::netlink::Client::open(control::NAME).unwrap(), Vec::new());
            for _ in 0..REQUESTS {
                client.call(ask(&mut buf), &mut buf).await.unwrap();
            }
        });
    };
    let blocking = || {
        let (mut client, mut buf) =
            (accelwire_netlink::Client::open(control::NAME).unwrap(), Vec::new());
        (0..REQUESTS).for_each(|_| client.call(ask(&mut buf), &mut buf).unwrap());
    };
    let thousands = REQUESTS as f64 / 1e3;
    compare(
        "netlink requests",
        "k/s",
        TARGET,
        || thousands / seconds(tokio),
        || thousands / seconds(blocking),
    );
}

fn ask(buf: &mut Vec<u8>) -> Request {
    buf.clear();
    write_attributes(buf, |w| w.u16(control::FAMILY_ID, 16)).unwrap();
    Request::query(control::GET_FAMILY, 1)
}
