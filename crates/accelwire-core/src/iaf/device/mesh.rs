//! A ready-made topology.

use alloc::format;

use super::{Device, Port, Subdevice, Topology};
use crate::iaf::wire::{
    DeviceProperties, FabricId, Health, LinkMode, LogicalState, ManagerState, PhysicalState,
    PortProperties, PortStatus, PortType, Product, SubdeviceProperties,
};

const PORTS: u8 = 8;
const FOUR_LANES: u8 = 0x8;
const SPEED_53G: u8 = 0x4;
const BIT_RATE: u64 = 53_125_000_000;

impl Topology {
    /// This many healthy two-tile devices, from fabric id `0x10000` up, with steady traffic.
    ///
    /// Each tile has 8 ports of 4 lanes at 53.125 Gb/s. They lead to the same tile of the next
    /// four devices and of the previous four, round a ring; a lone device's join its two tiles.
    pub fn mesh(devices: u8) -> Self {
        let devices = (0..devices).map(|index| device(index, devices)).collect();
        Self { devices, ..Self::default() }
    }
}

fn device(index: u8, count: u8) -> Device {
    let properties = DeviceProperties {
        name: format!("i915.iaf.{index}"),
        pci_address: format!("0000:{:02x}:00.0", index.wrapping_add(0x18)),
        pci_slot: index,
        socket_id: index,
        version: 1,
        product: Product::PonteVecchio,
        subdevice_count: 2,
    };
    let subdevice = |tile| Subdevice {
        properties: SubdeviceProperties {
            guid: guid(index, tile),
            bridge_ports: (PORTS + 1..=PORTS + 4).collect(),
            ..SubdeviceProperties::default()
        },
        ports: (1..=PORTS)
            .map(|number| port(number, far_guid(index, tile, number, count)))
            .collect(),
        ..Subdevice::default()
    };
    let id = FabricId(0x10000 + u32::from(index));
    Device { id, properties, subdevices: [0, 1].map(subdevice).into(), ..Device::default() }
}

fn guid(index: u8, tile: u8) -> u64 {
    u64::from_be_bytes([0xff, 0, 0, 0, 0, 0, index, tile])
}

/// Ports 1 to 4 lead forwards round the ring and ports 8 to 5 backwards, so that port `n` always
/// meets port `9 - n`.
fn far_guid(index: u8, tile: u8, number: u8, count: u8) -> u64 {
    if count == 1 {
        return guid(index, 1 - tile);
    }
    let lane = number.min(PORTS + 1 - number);
    let ahead = (lane - 1) % (count - 1) + 1;
    let hops = if lane == number { ahead } else { count - ahead };
    guid(((u16::from(index) + u16::from(hops)) % u16::from(count)) as u8, tile)
}

fn port(number: u8, neighbor_guid: u64) -> Port {
    let neighbor_port = PORTS + 1 - number;
    let properties = PortProperties {
        number,
        port_type: PortType::Fixed,
        manager_state: ManagerState::Active,
        routed: true,
        logical_state: LogicalState::Active,
        physical_state: PhysicalState::LinkUp,
        neighbor_guid,
        neighbor_port,
        link_mode: LinkMode::Fabric,
        width_supported: 0xf,
        width_enabled: 0xf,
        width_active: FOUR_LANES,
        width_downgrade_rx: FOUR_LANES,
        width_downgrade_tx: FOUR_LANES,
        speed_supported: 0xf,
        speed_enabled: SPEED_53G,
        speed_active: SPEED_53G,
        neighbor_normal: true,
        link_quality: 5,
        max_bit_rate: BIT_RATE,
        active_bit_rate: BIT_RATE,
        ..PortProperties::default()
    };
    Port {
        properties,
        status: PortStatus { number, health: Health::Healthy, ..PortStatus::default() },
        enabled: true,
        usage: true,
        rx_rate: u64::from(neighbor_port) * 1_000_000_000,
        tx_rate: u64::from(number) * 1_000_000_000,
        ..Port::default()
    }
}
