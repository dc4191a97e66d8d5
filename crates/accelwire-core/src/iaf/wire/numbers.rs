//! Command numbers, and the numbers of the attributes that more than one record has.

pub(crate) mod command {
    pub(crate) const DEVICES: u8 = 1;
    pub(crate) const ENABLE: u8 = 2;
    pub(crate) const DISABLE: u8 = 3;
    pub(crate) const ENABLED: u8 = 4;
    pub(crate) const USAGE_ENABLE: u8 = 5;
    pub(crate) const USAGE_DISABLE: u8 = 6;
    pub(crate) const USAGE: u8 = 7;
    pub(crate) const BEACON_ENABLE: u8 = 8;
    pub(crate) const BEACON_DISABLE: u8 = 9;
    pub(crate) const BEACON: u8 = 10;
    pub(crate) const ROUTED: u8 = 11;
    pub(crate) const SWEEP: u8 = 12;
    pub(crate) const GENERATION: u8 = 13;
    pub(crate) const DEVICE_PROPERTIES: u8 = 14;
    pub(crate) const SUBDEVICE_PROPERTIES: u8 = 15;
    pub(crate) const STATUS: u8 = 16;
    pub(crate) const TRAP_COUNTS: u8 = 17;
    pub(crate) const PORT_PROPERTIES: u8 = 18;
    pub(crate) const COUNTERS: u8 = 19;
    pub(crate) const THROUGHPUT: u8 = 20;
}

pub(crate) const MESSAGE_TYPE: u16 = 1;
pub(crate) const CONTEXT: u16 = 2;
pub(crate) const RESULT: u16 = 3;
pub(crate) const FABRIC_ID: u16 = 4;
pub(crate) const SUBDEVICE: u16 = 5;
pub(crate) const ENTRIES: u16 = 7;
pub(crate) const DEVICE: u16 = 8;
pub(crate) const PORT: u16 = 24;
pub(crate) const PORT_NUMBER: u16 = 25;
pub(crate) const PORT_TYPE: u16 = 26;
pub(crate) const PORT_THROUGHPUT: u16 = 85;
pub(crate) const MAX_ATTRIBUTE: u16 = 85;

/// The values of `MESSAGE_TYPE`.
pub(crate) const REQUEST: u8 = 0;
pub(crate) const RESPONSE: u8 = 1;
