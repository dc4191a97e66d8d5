use super::endpoint::{Endpoint, Link, Step};
use crate::{Driven, Failure, Operation, Time};

impl Driven for Endpoint {
    type Step = Step;
    type Channel = Link;
    type Source = Link;

    fn poll(&mut self, now: Time) -> Step {
        self.poll(now)
    }

    fn resume(&mut self, _: Time) {}

    fn read_buf(&mut self, link: Link) -> Option<&mut [u8]> {
        self.read_buf(link)
    }

    fn read_done(&mut self, link: Link, n: usize) {
        self.read_done(link, n);
    }

    fn write_buf(&self, link: Link) -> &[u8] {
        self.write_buf(link)
    }

    fn write_done(&mut self, link: Link, n: usize) {
        self.write_done(link, n);
    }

    fn failed(&mut self, link: Link, failure: Failure) {
        if failure.operation != Operation::Write {
            self.link_lost(link);
        }
    }
}
