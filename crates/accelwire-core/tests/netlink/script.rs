//! A client whose peer is the test.

use accelwire_core::Time;
use accelwire_core::netlink::client::{
    Client, Config, Error, Event, GroupId, Request, RequestId, Step,
};
use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{Ack, Generic, Message};
use accelwire_testkit::iaf::messages;

pub const ID: u16 = 40;
pub const ENOENT: i32 = 2;

pub struct Script {
    pub client: Client,
    pub now: Time,
    pub events: Vec<Event>,
    /// Each `Join` and `Leave`.
    pub changes: Vec<Step>,
    pub deadline: Option<Time>,
    pub writes: usize,
    sent: Vec<Sent>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sent {
    pub kind: u16,
    pub flags: u16,
    pub seq: u32,
    pub bytes: Vec<u8>,
}

pub fn query() -> Request {
    Request::query(7, 1).reply_bytes(512)
}

impl Script {
    pub fn new(config: Config) -> Self {
        let client = Client::new("test", config);
        let (events, changes, sent) = Default::default();
        Self { client, now: Time(0), events, changes, deadline: None, writes: 0, sent }
    }

    /// A client that has already looked its family up.
    pub fn resolved(config: Config) -> Self {
        let mut script = Self::new(config);
        script.client.request(Request::query(7, 1).reply_bytes(0), vec![]);
        script.resolve(ID);
        let warm_up = script.one_sent();
        script.feed(&warm_up.reply(0, b""));
        assert_eq!(script.result(), Ok(()));
        script
    }

    /// Makes a request that is sent at once.
    pub fn send(&mut self, request: Request) -> Sent {
        self.client.request(request, b"body".to_vec());
        self.one_sent()
    }

    pub fn run(&mut self) {
        loop {
            match self.client.poll(self.now) {
                Step::Event(event) => self.events.push(event),
                step @ (Step::Join(_) | Step::Leave(_)) => self.changes.push(step),
                Step::Write => {
                    for message in messages(self.client.write_buf()) {
                        let Message { kind, flags, seq, .. } = message;
                        self.sent.push(Sent { kind, flags, seq, bytes: encoded(message) });
                    }
                    self.writes += 1;
                    self.client.write_done(self.client.write_buf().len());
                }
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > self.now));
                    self.deadline = deadline;
                    return;
                }
            }
        }
    }

    pub fn sent(&mut self) -> Vec<Sent> {
        self.run();
        std::mem::take(&mut self.sent)
    }

    pub fn one_sent(&mut self) -> Sent {
        let [sent] = self.sent().try_into().expect("one message");
        sent
    }

    pub fn feed(&mut self, datagram: &[u8]) {
        self.feed_from(None, datagram);
    }

    pub fn feed_from(&mut self, group: Option<GroupId>, datagram: &[u8]) {
        let buf = self.client.read_buf().unwrap();
        let fits = datagram.len().min(buf.len());
        buf[..fits].copy_from_slice(&datagram[..fits]);
        self.client.read_done_from(group, datagram.len());
        self.run();
    }

    pub fn expire(&mut self) {
        self.run();
        self.now = self.deadline.expect("something is unfinished");
        self.run();
    }

    /// Expects a lookup and nothing else, and answers it.
    pub fn resolve(&mut self, id: u16) {
        let lookup = self.one_sent();
        self.feed(&lookup.family("test", id));
    }

    pub fn ended(&mut self) -> Vec<(RequestId, Vec<u8>, Result<(), Error>)> {
        self.run();
        let done = |event| match event {
            Event::Done { request, buf, result, .. } => (request, buf, result),
            other => panic!("{other:?}"),
        };
        self.events.drain(..).map(done).collect()
    }

    pub fn results(&mut self) -> Vec<Result<(), Error>> {
        self.ended().into_iter().map(|(_, _, result)| result).collect()
    }

    pub fn result(&mut self) -> Result<(), Error> {
        let [result] = self.results().try_into().expect("one result");
        result
    }

    /// The bodies of the replies to the one request that has ended.
    pub fn replies(&mut self) -> Vec<Vec<u8>> {
        let [(_, buf, result)] = self.ended().try_into().expect("one result");
        assert_eq!(result, Ok(()));
        messages(&buf).iter().map(|m| Generic::decode(m.payload).unwrap().body.to_vec()).collect()
    }

    /// Another request still gets through, after a lookup if the client wants one.
    pub fn assert_usable(&mut self) {
        let mut sent = self.send(query());
        if sent.kind == control::ID {
            self.feed(&sent.family("test", ID));
            sent = self.one_sent();
        }
        self.feed(&sent.reply(0, b"fine"));
        assert_eq!(self.replies(), [b"fine"]);
    }
}

impl Sent {
    pub fn reply(&self, flags: u16, body: &[u8]) -> Vec<u8> {
        self.message(self.kind, flags, &[&[7, 1, 0, 0], body].concat())
    }

    pub fn message(&self, kind: u16, flags: u16, payload: &[u8]) -> Vec<u8> {
        encoded(Message { kind, flags, seq: self.seq, port_id: 9, payload })
    }

    pub fn family(&self, name: &str, id: u16) -> Vec<u8> {
        assert_eq!(self.kind, control::ID, "this is no lookup");
        let mut family = Family::default();
        (family.name, family.id) = (name.into(), id);
        let mut body = Vec::new();
        family.encode(&mut body).unwrap();
        self.reply(0, &body)
    }

    pub fn error(&self, errno: i32) -> Vec<u8> {
        self.ack(|ack| ack.errno = errno)
    }

    pub fn done(&self, errno: i32) -> Vec<u8> {
        self.ack(|ack| (ack.errno, ack.request) = (errno, &[]))
    }

    pub fn ack<'a>(&'a self, fill: impl FnOnce(&mut Ack<'a>)) -> Vec<u8> {
        let (mut ack, mut out) = (Ack::default(), Vec::new());
        ack.request = &self.bytes;
        fill(&mut ack);
        ack.encode(self.seq, 9, &mut out).unwrap();
        out
    }
}

pub fn encoded(message: Message<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    message.encode(&mut out);
    out
}

pub fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}
