//! Our client beside `netlink-packet-generic` on `netlink-sys`, asking the kernel's `nlctrl` for
//! its own description and for every family's. Both read every attribute of each reply. Each ratio
//! is their CPU time to ours, so above 1 is better.

use std::hint::black_box;
use std::process::Command;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::Event as FabricEvent;
use accelwire_core::iaf::device::Topology;
use accelwire_core::iaf::wire::FabricId;
use accelwire_core::netlink::client::{Event, Request};
use accelwire_core::netlink::wire::{
    Attributes, Generic, Message, Messages, control, write_attributes,
};
use accelwire_netlink::Client;
use accelwire_testkit::iaf::Pair;
use accelwire_testkit::ratio::{Target, figure, report, rounds, seconds};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_generic::GenlMessage;
use netlink_packet_generic::ctrl::nlas::GenlCtrlAttrs;
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_sys::{SocketAddr, protocols::NETLINK_GENERIC};
use nix::time::{ClockId, clock_gettime};

const REQUESTS: usize = 10_000;
const DUMPS: usize = 500;
const PIPELINE: usize = 50;
const ROUNDS: usize = 41;
/// Makes this program only send so many requests, for `strace` to watch.
const TRACED: &str = "ACCELWIRE_TRACED_REQUESTS";

struct Ours {
    client: Client,
    spare: Vec<Vec<u8>>,
}

impl Ours {
    fn new() -> Self {
        Self { client: Client::open(control::NAME).unwrap(), spare: Vec::new() }
    }

    fn request(&mut self) -> (Request, Vec<u8>) {
        let mut buf = self.spare.pop().unwrap_or_default();
        write_attributes(&mut buf, |w| w.u16(control::FAMILY_ID, control::ID)).unwrap();
        (Request::query(control::GET_FAMILY, 1), buf)
    }

    fn read(&mut self, mut buf: Vec<u8>) {
        let lowest = Messages::new(&buf).map(|message| read_family(&message.unwrap())).min();
        assert_eq!(lowest, Some(control::ID));
        buf.clear();
        self.spare.push(buf);
    }

    fn dump(&mut self) {
        let mut buf = self.spare.pop().unwrap_or_default();
        self.client.call(Request::dump(control::GET_FAMILY, 1), &mut buf).unwrap();
        self.read(buf);
    }

    fn one_at_a_time(&mut self, count: usize) {
        for _ in 0..count {
            let (request, mut buf) = self.request();
            self.client.call(request, &mut buf).unwrap();
            self.read(buf);
        }
    }

    fn pipelined(&mut self, count: usize, batch: usize) {
        for _ in 0..count / batch {
            for _ in 0..batch {
                let (request, buf) = self.request();
                // Without this, the window assumes 8 KiB for each reply and holds only 7.
                self.client.submit(request.reply_bytes(256), buf);
            }
            while let Some(Event::Done { buf, result, .. }) = self.client.next_event(None).unwrap()
            {
                result.unwrap();
                self.read(buf);
            }
        }
    }
}

/// Reads every attribute, and gives the family's id.
fn read_family(message: &Message<'_>) -> u16 {
    let mut id = 0;
    for attribute in Generic::decode(message.payload).unwrap().attributes().map(Result::unwrap) {
        match attribute.kind {
            control::FAMILY_ID => id = attribute.u16().unwrap(),
            control::FAMILY_NAME => _ = black_box(attribute.text()),
            6 | 7 => attribute.children().for_each(|item| walk(item.unwrap().children())),
            _ => _ = black_box(attribute.u32()),
        }
    }
    id
}

fn walk(attributes: Attributes<'_>) {
    attributes.for_each(|attribute| {
        let attribute = attribute.unwrap();
        _ = black_box(attribute.u32().map_err(|_| attribute.text()));
    });
}

/// The rival at its best: one socket, buffers kept between requests, and no acknowledgements.
struct Theirs {
    socket: netlink_sys::Socket,
    output: Vec<u8>,
    input: Vec<u8>,
}

impl Theirs {
    fn new() -> Self {
        let mut socket = netlink_sys::Socket::new(NETLINK_GENERIC).unwrap();
        socket.bind_auto().unwrap();
        socket.connect(&SocketAddr::new(0, 0)).unwrap();
        Self { socket, output: Vec::new(), input: Vec::with_capacity(32 << 10) }
    }

    /// Sends `batch` requests in each datagram, and then reads their replies.
    fn queries(&mut self, count: usize, batch: usize) {
        for _ in 0..count / batch {
            self.output.clear();
            (0..batch).for_each(|_| self.append(vec![GenlCtrlAttrs::FamilyId(control::ID)], 0));
            self.socket.send(&self.output, 0).unwrap();
            for _ in 0..batch {
                self.receive();
                let reply = Parsed::deserialize(&self.input).unwrap();
                let NetlinkPayload::InnerMessage(reply) = reply.payload else { panic!("no reply") };
                assert!(reply.payload.nlas.contains(&GenlCtrlAttrs::FamilyId(control::ID)));
            }
        }
    }

    fn dump(&mut self) {
        self.output.clear();
        self.append(Vec::new(), NLM_F_DUMP);
        self.socket.send(&self.output, 0).unwrap();
        loop {
            self.receive();
            let mut rest = &self.input[..];
            while !rest.is_empty() {
                let message = Parsed::deserialize(rest).unwrap();
                rest = &rest[(message.header.length as usize).next_multiple_of(4)..];
                if let NetlinkPayload::Done(_) = black_box(message).payload {
                    return;
                }
            }
        }
    }

    fn append(&mut self, nlas: Vec<GenlCtrlAttrs>, flags: u16) {
        let payload = GenlMessage::from_payload(GenlCtrl { cmd: GenlCtrlCmd::GetFamily, nlas });
        let mut request = NetlinkMessage::from(payload);
        request.header.flags = NLM_F_REQUEST | flags;
        request.finalize();
        let start = self.output.len();
        self.output.resize(start + request.buffer_len(), 0);
        request.serialize(&mut self.output[start..]);
    }

    fn receive(&mut self) {
        self.input.clear();
        self.socket.recv(&mut self.input, 0).unwrap();
    }
}

type Parsed = NetlinkMessage<GenlMessage<GenlCtrl>>;

/// Microseconds of this thread's CPU for each request. The kernel answers within the send call, so
/// no time is spent waiting, and this is also the inverse of the rate.
fn cpu(count: usize, work: impl FnOnce()) -> f64 {
    let now = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap();
    let start = now();
    work();
    std::time::Duration::from(now() - start).as_secs_f64() * 1e6 / count as f64
}

fn system_calls(requests: usize) -> Option<f64> {
    let mut strace = Command::new("strace");
    let traced = strace.arg(std::env::current_exe().ok()?).env(TRACED, requests.to_string());
    let output = traced.output().ok().filter(|output| output.status.success())?;
    Some(output.stderr.iter().filter(|byte| **byte == b'\n').count() as f64)
}

fn main() {
    if let Ok(count) = std::env::var(TRACED) {
        return Ours::new().one_at_a_time(count.parse().unwrap());
    }
    let (mut single, mut theirs) = (Ours::new(), Theirs::new());
    let mut compare =
        |name, count, ours: &dyn Fn(&mut Ours), rival: &dyn Fn(&mut Theirs), target| {
            let [ours, rival] = rounds(
                ROUNDS,
                [&mut || cpu(count, || ours(&mut single)), &mut || {
                    cpu(count, || rival(&mut theirs))
                }],
            );
            report(&format!("their CPU : ours, {name}"), &rival, &ours, "us", target);
        };
    compare(
        "one request at a time",
        REQUESTS,
        &|ours| ours.one_at_a_time(REQUESTS),
        &|theirs| theirs.queries(REQUESTS, 1),
        Target::AtLeast(1.0),
    );
    compare(
        "a dump of every family",
        DUMPS,
        &|ours| (0..DUMPS).for_each(|_| ours.dump()),
        &|theirs| (0..DUMPS).for_each(|_| theirs.dump()),
        Target::AtLeast(1.0),
    );
    compare(
        "special case: both pipeline 50 requests",
        REQUESTS,
        &|ours| ours.pipelined(REQUESTS, PIPELINE),
        &|theirs| theirs.queries(REQUESTS, PIPELINE),
        Target::AtLeast(1.0),
    );

    let allocations = allocation_counter::measure(|| single.one_at_a_time(REQUESTS)).count_total;
    figure("allocations in 10,000 requests", allocations as f64, Target::AtMost(0.0));
    match system_calls(2000).zip(system_calls(1000)) {
        Some((more, fewer)) => {
            figure("system calls for each request", (more - fewer) / 1000.0, Target::AtMost(2.0));
        }
        None => println!("counting system calls needs strace"),
    }
    scaling();
}

fn scaling() {
    for queued in [10_000, 100_000] {
        let mut micros = 0.0;
        let run = || micros = cpu(queued, || Ours::new().pipelined(queued, queued));
        let bytes = allocation_counter::measure(run).bytes_max as f64 / queued as f64;
        figure(
            &format!("us each of {queued} queued at once, {bytes:.0} B each"),
            micros,
            Target::None,
        );
    }
    for (devices, only) in [(1, Some(FabricId(0x10000))), (8, None), (80, None)] {
        let mut pair = Pair::new(Topology::mesh(devices));
        let list = || {
            pair.client.submit(Call::list_ports(only));
            assert!(matches!(pair.next_event(), Some(FabricEvent::Ports { result: Ok(_), .. })));
        };
        let mut millis = 0.0;
        let kib = allocation_counter::measure(|| millis = seconds(list) * 1e3).bytes_max / 1024;
        let name =
            format!("requests to list {devices} emulated devices, {millis:.2} ms, {kib} KiB");
        let target = only.map_or(Target::None, |_| Target::AtMost(5.0));
        figure(&name, pair.commands.len() as f64, target);
    }
}
