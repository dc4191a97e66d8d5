//! A port's properties, and the widths and speeds that follow from them.

use super::numbers::{PORT_NUMBER, PORT_TYPE};

record! {
    /// All that the driver knows about a port's link.
    ///
    /// Widths and speeds are the firmware's bit sets. [`max_speed`](Self::max_speed),
    /// [`rx_speed`](Self::rx_speed) and [`tx_speed`](Self::tx_speed) translate them.
    #[non_exhaustive]
    pub struct PortProperties {
        /// The port's number.
        number: u8 = PORT_NUMBER,
        /// What is attached to it.
        port_type: PortType = PORT_TYPE,
        /// How far the driver's port manager has brought it.
        manager_state: ManagerState = 41,
        /// Whether routing uses it.
        routed: bool = 42,
        /// The state of the link layer.
        logical_state: LogicalState = 43,
        /// The state of the physical layer.
        physical_state: PhysicalState = 44,
        /// Its routing address, which has nothing to do with the fabric id.
        fid: u32 = 45,
        /// How often the link has gone down.
        link_down_count: u32 = 46,
        /// The far subdevice's GUID. Valid only while the link is up; see [`Self::neighbor`].
        neighbor_guid: u64 = 47,
        /// The errors that make the firmware bounce the link, as a bit set.
        error_action: u32 = 48,
        /// The far port's number. Valid only while the link is up.
        neighbor_port: u8 = 49,
        /// Whether it acts as a bridge port or a fabric port.
        link_mode: LinkMode = 50,
        /// The far end's code for why the link last went down.
        neighbor_link_down_reason: u8 = 51,
        /// How long a packet may wait at the head of a queue, in the firmware's encoding.
        head_of_queue_lifetime: u8 = 52,
        /// The virtual lanes that it has.
        virtual_lane_capability: u8 = 53,
        /// The virtual lanes in use.
        operational_virtual_lanes: u8 = 54,
        /// The far end's MTU, in the firmware's encoding.
        neighbor_mtu: u8 = 55,
        /// The CRC modes that it has, as a bit set.
        crc_mode_supported: u8 = 56,
        /// The CRC modes that it may use.
        crc_mode_enabled: u8 = 57,
        /// The CRC mode in use.
        crc_mode_active: u8 = 58,
        /// The widths that it has: bits 1, 2, 4 and 8 stand for 1, 2, 3 and 4 lanes.
        width_supported: u8 = 59,
        /// The widths that it may use.
        width_enabled: u8 = 60,
        /// The width that the link trained to.
        width_active: u8 = 61,
        /// The speeds that it has: bits 1, 2, 4 and 8 stand for 12.5, 25.78, 53.125 and 90 Gb/s.
        speed_supported: u8 = 62,
        /// The speeds that it may use.
        speed_enabled: u8 = 63,
        /// The speed in use.
        speed_active: u8 = 64,
        /// The width left for receiving after a downgrade.
        width_downgrade_rx: u8 = 65,
        /// The width left for sending after a downgrade.
        width_downgrade_tx: u8 = 66,
        /// The firmware's code for why the link is initialising.
        link_init_reason: u8 = 67,
        /// The firmware's code for why the link last went down.
        link_down_reason: u8 = 68,
        /// The firmware's code for why the port is offline or disabled.
        offline_disabled_reason: u8 = 69,
        /// Whether the far end is ready for traffic.
        neighbor_normal: bool = 70,
        /// From 0 to 5; healthy from 4.
        link_quality: u8 = 71,
        /// Bits per second and lane at the fastest enabled speed, or 0 if the driver does not know.
        max_bit_rate: u64 = 76,
        /// Bits per second and lane now, or 0 if the driver does not know.
        active_bit_rate: u64 = 72,
        /// How often the link's quality has changed.
        link_quality_change_count: u32 = 77,
    }
}

impl PortProperties {
    /// The most that the port is allowed, in either direction.
    pub fn max_speed(&self) -> Speed {
        Speed::new(self.max_bit_rate, lanes(self.width_enabled))
    }

    /// What it receives at now.
    pub fn rx_speed(&self) -> Speed {
        self.current_speed(self.width_downgrade_rx)
    }

    /// What it sends at now.
    pub fn tx_speed(&self) -> Speed {
        self.current_speed(self.width_downgrade_tx)
    }

    /// The far subdevice's GUID and the far port's number, if the link is up.
    pub fn neighbor(&self) -> Option<(u64, u8)> {
        let known = self.physical_state == PhysicalState::LinkUp && self.neighbor_guid != 0;
        known.then_some((self.neighbor_guid, self.neighbor_port))
    }

    fn current_speed(&self, downgraded: u8) -> Speed {
        Speed::new(self.active_bit_rate, lanes(downgraded).or(lanes(self.width_active)))
    }
}

/// The highest of the four known bits wins.
fn lanes(widths: u8) -> Option<u8> {
    (widths & 0xf).checked_ilog2().map(|bit| bit as u8 + 1)
}

/// One direction of a link. `None` is unknown, as when the link is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Speed {
    /// Bits per second on each lane.
    pub bit_rate: Option<u64>,
    /// How many lanes.
    pub width: Option<u8>,
}

impl Speed {
    fn new(bit_rate: u64, width: Option<u8>) -> Self {
        Self { bit_rate: Some(bit_rate).filter(|rate| *rate != 0), width }
    }

    /// What all lanes carry together.
    pub fn bytes_per_second(self) -> Option<u64> {
        Some(self.bit_rate?.checked_mul(self.width?.into())? / 8)
    }
}

open_enum! {
    /// What is attached to a port.
    pub enum PortType {
        /// The firmware does not know. Such a port counts as connected.
        Unknown = 0 "unknown",
        /// Nothing.
        Disconnected = 1 "disconnected",
        /// A channel of fixed length.
        Fixed = 2 "fixed",
        /// A channel whose length varies.
        Variable = 3 "variable",
        /// A pluggable cable.
        Standard = 4 "standard",
        /// An optical module.
        SiliconPhotonics = 5 "silicon photonics",
    }
}

impl PortType {
    /// Whether the port can have a link.
    pub fn is_connected(self) -> bool {
        self != Self::Disconnected
    }
}

open_enum! {
    /// How far the driver's port manager has brought a port.
    pub enum ManagerState {
        /// It is not wanted up.
        Inactive = 0 "inactive",
        /// It is wanted up.
        Requested = 1 "requested",
        /// Its neighbour was not accepted.
        Isolated = 2 "isolated",
        /// It is about to be active.
        Armed = 3 "armed",
        /// It can carry traffic.
        Active = 4 "active",
    }
}

open_enum! {
    /// The state of a port's link layer.
    pub enum LogicalState {
        /// No link.
        Down = 1 "down",
        /// The link is up but not configured.
        Init = 2 "init",
        /// It is about to be active.
        Armed = 3 "armed",
        /// It can carry traffic.
        Active = 4 "active",
    }
}

open_enum! {
    /// The state of a port's physical layer.
    pub enum PhysicalState {
        /// It looks for a far end.
        Polling = 2 "polling",
        /// It is switched off.
        Disabled = 3 "disabled",
        /// It has found a far end and is tuning the lanes.
        Training = 4 "training",
        /// The link is up.
        LinkUp = 5 "link up",
        /// It is retraining after errors.
        ErrorRecovery = 6 "error recovery",
        /// It is quiet.
        Offline = 9 "offline",
        /// It is in a test mode.
        Test = 11 "test",
    }
}

open_enum! {
    /// What a port acts as.
    pub enum LinkMode {
        /// It joins the switch to its own GPU.
        Bridge = 2 "bridge",
        /// It joins two switches.
        Fabric = 4 "fabric",
    }
}
