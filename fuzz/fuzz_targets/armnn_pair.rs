//! A device and a host joined in memory, with any settings, commands, reports and lapses of time:
//! neither spins, and the host reads what the device was given.

#![no_main]

use accelwire_core::armnn::device::{self, Device};
use accelwire_core::armnn::host::{self, Event, Host, TimelinePacket};
use accelwire_core::armnn::wire::{CounterId, Directory, Metadata, Record, Selection};
use accelwire_core::{Driven, Time};

#[derive(Debug, arbitrary::Arbitrary)]
struct Input<'a> {
    host: host::Config,
    device: device::Config,
    metadata: Metadata,
    directory: Directory,
    actions: Vec<Action<'a>>,
}

#[derive(Debug, arbitrary::Arbitrary)]
enum Action<'a> {
    Wait { nanoseconds: u64 },
    Resume,
    Acknowledge,
    RequestDirectory,
    Select(Option<Selection>),
    SetTimeline(bool),
    ShutDownHost,
    ShutDownDevice,
    ReportCounters(Vec<(CounterId, u32)>),
    ReportRecords(Vec<Record<'a>>),
}

/// Moves output to the other end, and says whether there was any.
fn pass<A, B>(from: &mut A, to: &mut B) -> bool
where
    A: Driven<Channel = (), Source = ()>,
    B: Driven<Channel = (), Source = ()>,
{
    let (output, Some(buffer)) = (from.write_buf(()), to.read_buf(())) else { return false };
    let n = output.len().min(buffer.len());
    buffer[..n].copy_from_slice(&output[..n]);
    if n > 0 {
        to.read_done((), n);
        from.write_done((), n);
    }
    n > 0
}

fn settle(host: &mut Host, device: &mut Device, now: Time) -> Vec<Event> {
    let (mut events, is_ahead) = (Vec::new(), |wait: Option<Time>| wait.is_none_or(|t| t > now));
    loop {
        match (host.poll(now), device.poll(now)) {
            (host::Step::Event(event), _) => events.push(event),
            (_, device::Step::Event(_)) => {}
            (host_step, device_step) => {
                assert!(!matches!(host_step, host::Step::Wait(wait) if !is_ahead(wait)));
                assert!(!matches!(device_step, device::Step::Wait(wait) if !is_ahead(wait)));
                if !(pass(host, device) | pass(device, host)) {
                    return events;
                }
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let Ok(mut device) = Device::new(input.metadata, input.directory, input.device) else { return };
    let (mut host, mut now) = (Host::new(input.host), Time(0));
    settle(&mut host, &mut device, now);
    for action in input.actions {
        let mut reported = None;
        match action {
            Action::Wait { nanoseconds } => now.0 = now.0.saturating_add(nanoseconds),
            Action::Resume => host.resume(now),
            Action::Acknowledge => host.acknowledge(),
            Action::RequestDirectory => host.request_directory(),
            Action::Select(selection) => host.select(selection),
            Action::SetTimeline(on) => host.set_timeline(on),
            Action::ShutDownHost => host.shutdown(),
            Action::ShutDownDevice => device.shutdown(),
            Action::ReportCounters(values) => _ = device.report_counters(now.0, &values),
            Action::ReportRecords(records) => {
                if device.report_records(records.iter().copied()).is_ok() {
                    reported = TimelinePacket::new(records).ok();
                }
            }
        }
        let events = settle(&mut host, &mut device, now);
        assert_eq!(host.stats().dropped_damaged, 0);
        let packets = events.iter().filter_map(|event| match event {
            Event::Timeline { packet, .. } => Some(packet),
            _ => None,
        });
        if let Some(reported) = reported {
            let mut expected = reported.records();
            assert!(packets.flat_map(TimelinePacket::records).all(|r| Some(r) == expected.next()));
        }
    }
});
