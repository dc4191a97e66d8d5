//! Naming devices, subdevices and ports.

use core::fmt;

use super::numbers::{FABRIC_ID, PORT_NUMBER, SUBDEVICE};

/// Names a device: its product in the high half, its index in the low. Shown as `0x10000`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct FabricId(pub u32);

value!(FabricId, |attribute| attribute.u32().map(FabricId), |id, kind, w| w.u32(kind, id.0));

record! {
    /// Names a subdevice, which is one tile of a device. Shown as `0x10000.1`.
    #[derive(Copy, PartialOrd, Ord, Hash)]
    pub struct SubdeviceId {
        /// The device.
        fabric_id: FabricId = FABRIC_ID,
        /// Which of its subdevices, from 0.
        index: u8 = SUBDEVICE,
    }
}

record! {
    /// Names a port. Shown as `0x10000.1.8`.
    #[derive(Copy, PartialOrd, Ord, Hash)]
    pub struct PortId {
        /// The device.
        fabric_id: FabricId = FABRIC_ID,
        /// Which of its subdevices, from 0.
        subdevice: u8 = SUBDEVICE,
        /// The port's number, from 1.
        number: u8 = PORT_NUMBER,
    }
}

impl FabricId {
    /// One of this device's subdevices.
    pub const fn subdevice(self, index: u8) -> SubdeviceId {
        SubdeviceId { fabric_id: self, index }
    }
}

impl SubdeviceId {
    /// One of this subdevice's ports.
    pub const fn port(self, number: u8) -> PortId {
        PortId { fabric_id: self.fabric_id, subdevice: self.index, number }
    }
}

impl PortId {
    /// The subdevice that has this port.
    pub const fn subdevice_id(self) -> SubdeviceId {
        self.fabric_id.subdevice(self.subdevice)
    }
}

impl fmt::Display for FabricId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for SubdeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.fabric_id, self.index)
    }
}

impl fmt::Display for PortId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.subdevice_id(), self.number)
    }
}

/// Port numbers of one subdevice. It is never empty, since the driver takes an empty list for
/// "all" in some commands and for "none" in others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PortSet([u32; 8]);

impl PortSet {
    /// Just this port.
    pub const fn one(number: u8) -> Self {
        Self([0; 8]).with(number)
    }

    /// These ports, or `None` if there are none.
    pub fn new(numbers: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut numbers = numbers.into_iter();
        let first = Self::one(numbers.next()?);
        Some(numbers.fold(first, Self::with))
    }

    /// This set and one more port.
    #[must_use]
    pub const fn with(mut self, number: u8) -> Self {
        self.0[number as usize / 32] |= 1 << (number % 32);
        self
    }

    /// The numbers in ascending order, which is the order of the driver's answers.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..8).zip(self.0).filter(|(_, bits)| *bits != 0).flat_map(|(word, bits)| {
            (0..32).filter(move |bit| bits >> bit & 1 != 0).map(move |bit| word * 32 + bit)
        })
    }
}

#[cfg(feature = "arbitrary")]
impl arbitrary::Arbitrary<'_> for PortSet {
    fn arbitrary(input: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
        let first = Self::one(input.arbitrary()?);
        input.arbitrary_iter()?.try_fold(first, |set, number| Ok(set.with(number?)))
    }
}

impl fmt::Debug for PortSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// The ports of a command that has an all-ports form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Ports {
    /// Every fabric port of the subdevice, connected or not.
    All,
    /// These. One that is no fabric port fails the whole request.
    Only(PortSet),
}

impl Ports {
    /// Just this port.
    pub const fn one(number: u8) -> Self {
        Self::Only(PortSet::one(number))
    }
}
