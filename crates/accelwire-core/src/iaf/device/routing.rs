//! What time does to the emulated fabric: routing sweeps and traffic.

use core::time::Duration;

use super::{Port, Topology};
use crate::Time;
use crate::iaf::wire::{
    Health, LogicalState, ManagerState, PhysicalState, PortProperties, PortStatus,
};

const TICKS_PER_SECOND: u64 = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct Routing {
    /// A sweep has been asked for since the last one began.
    pub(super) wanted: bool,
    sweep: Option<(Phase, Time)>,
    counted_until: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Scheduled,
    Running,
}

impl Routing {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.sweep.map(|(_, deadline)| deadline)
    }

    /// Runs the sweeps up to `now`, or until one succeeds, and tells whether one did.
    pub(super) fn advance(
        &mut self,
        topology: &mut Topology,
        now: Time,
        interval: Duration,
        failing: bool,
    ) -> bool {
        self.counted_until.get_or_insert(now);
        loop {
            match self.sweep {
                None if self.wanted => self.sweep = Some((Phase::Scheduled, now + interval)),
                Some((Phase::Scheduled, start)) if start <= now => {
                    topology.generation.start = topology.generation.start.wrapping_add(1);
                    (self.wanted, self.sweep) = (false, Some((Phase::Running, start + interval)));
                }
                Some((Phase::Running, end)) if end <= now => {
                    self.sweep = None;
                    if !failing {
                        self.count_traffic(topology, end);
                        topology.generation.end = topology.generation.start;
                        topology.ports_mut().for_each(Port::route);
                        return true;
                    }
                }
                _ => return false,
            }
        }
    }

    /// Brings the counters up to `now`.
    pub(super) fn count_traffic(&mut self, topology: &mut Topology, now: Time) {
        let Some(since) = self.counted_until.filter(|since| *since < now) else { return };
        self.counted_until = Some(now);
        // A difference of totals loses no fractions, however often it is taken.
        let add = |counter: &mut u64, rate: u64| {
            let total = |time: Time| u128::from(rate) * u128::from(time.0) / 1_000_000_000;
            let grown = u128::from(*counter) + total(now) - total(since);
            *counter = u64::try_from(grown).unwrap_or(u64::MAX);
        };
        for port in topology.ports_mut() {
            add(&mut port.counters.ticks, TICKS_PER_SECOND);
            if port.properties.routed {
                add(&mut port.counters.rx_bytes, port.rx_rate);
                add(&mut port.counters.tx_bytes, port.tx_rate);
            }
        }
    }
}

impl Port {
    fn route(&mut self) {
        self.switched_off = !self.enabled;
        let active = self.properties.logical_state == LogicalState::Active;
        self.properties.routed = self.enabled && self.usage && active;
    }

    pub(super) fn reported_status(&self) -> PortStatus {
        let off = PortStatus { health: Health::Off, ..PortStatus::default() };
        let status = if self.switched_off { off } else { self.status };
        PortStatus { number: self.properties.number, ..status }
    }

    pub(super) fn reported_properties(&self) -> PortProperties {
        if !self.switched_off {
            return self.properties.clone();
        }
        PortProperties {
            manager_state: ManagerState::Inactive,
            logical_state: LogicalState::Down,
            physical_state: PhysicalState::Disabled,
            width_active: 0,
            width_downgrade_rx: 0,
            width_downgrade_tx: 0,
            speed_active: 0,
            active_bit_rate: 0,
            neighbor_normal: false,
            link_quality: 0,
            ..self.properties.clone()
        }
    }
}
