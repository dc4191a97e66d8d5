//! What time does to the emulated fabric: routing sweeps and traffic.

use core::time::Duration;

use super::{Port, PortFault, Topology};
use crate::Time;
use crate::iaf::wire::{
    Health, LogicalState, ManagerState, PhysicalState, PortProperties, PortStatus, PortType,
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
            if port.is_routed() {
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

    pub(super) fn is_routed(&self) -> bool {
        self.properties.routed && matches!(self.fault, None | Some(PortFault::Degraded))
    }

    pub(super) fn reported_status(&self) -> PortStatus {
        let off = PortStatus { health: Health::Off, ..PortStatus::default() };
        let status = match self.fault {
            _ if self.switched_off => off,
            None => self.status,
            Some(PortFault::Degraded) => {
                PortStatus { health: Health::Degraded, reduced_width: true, ..off }
            }
            Some(PortFault::Failed) => {
                PortStatus { health: Health::Failed, did_not_train: true, ..off }
            }
            Some(PortFault::Disconnected) => off,
        };
        PortStatus { number: self.properties.number, ..status }
    }

    pub(super) fn reported_type(&self) -> PortType {
        match self.fault {
            Some(PortFault::Disconnected) => PortType::Disconnected,
            _ => self.properties.port_type,
        }
    }

    pub(super) fn reported_properties(&self) -> PortProperties {
        const TWO_LANES: u8 = 0x2;
        match self.fault {
            _ if self.switched_off => self.without_link(PhysicalState::Disabled),
            None => self.properties.clone(),
            Some(PortFault::Degraded) => PortProperties {
                width_downgrade_rx: TWO_LANES,
                width_downgrade_tx: TWO_LANES,
                ..self.properties.clone()
            },
            Some(PortFault::Failed) => self.without_link(PhysicalState::Polling),
            Some(PortFault::Disconnected) => self.without_link(PhysicalState::Offline),
        }
    }

    fn without_link(&self, physical_state: PhysicalState) -> PortProperties {
        PortProperties {
            port_type: self.reported_type(),
            routed: self.is_routed(),
            manager_state: ManagerState::Inactive,
            logical_state: LogicalState::Down,
            physical_state,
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
