//! What the Xe Link driver tells only through sysfs: which GPU has which fabric id, and errors.
//!
//! ```
//! use accelwire_netlink::sysfs::Device;
//!
//! match Device::find("/sys/class/drm/card0/device") {
//!     Ok(device) => println!("card0 is {}", device.fabric_id()?),
//!     Err(error) => println!("{error}"),
//! }
//! # Ok::<(), accelwire_netlink::sysfs::Error>(())
//! ```
//!
//! Error counters exist only in sysfs, for root, below the GPU's `iaf.N` or `MODULE.iaf.N`
//! directory. `Device::subdevice_errors` reads `sd.S/{fw_error,fw_comm_errors}`, and `port_errors`
//! reads `sd.S/port.P/{link_failures,link_degrades}`. `ErrorCounters` reads them for a whole
//! listing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use accelwire_core::iaf::client::Listing;
use accelwire_core::iaf::wire::{self, FabricId, PortId, SubdeviceId};

/// The directory that has a directory for each GPU, named by its PCI address.
pub const PCI_DEVICES: &str = "/sys/bus/pci/devices";

/// More than any number in sysfs takes.
const MAX_VALUE_BYTES: u64 = 64;

/// The driver's directory for one GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    path: PathBuf,
}

/// The errors of a subdevice as a whole, which belong to none of its ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubdeviceErrors {
    /// `fw_error`: 1 if the firmware has failed, otherwise 0.
    pub firmware_errors: u64,
    /// `fw_comm_errors`: how many calls to the firmware have failed.
    pub firmware_comm_errors: u64,
}

/// The errors of one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortErrors {
    /// `link_failures`: how often its link has failed.
    pub link_failures: u64,
    /// `link_degrades`: how often its link has degraded.
    pub link_degrades: u64,
}

/// The error counters of a whole fabric, as far as they could be read.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ErrorCounters {
    /// Those of each subdevice.
    pub subdevices: BTreeMap<SubdeviceId, SubdeviceErrors>,
    /// Those of each connected port.
    pub ports: BTreeMap<PortId, PortErrors>,
    /// Why the first one that is missing could not be read.
    pub first_failure: Option<Error>,
}

impl ErrorCounters {
    /// Reads the counters of everything in a listing. One that fails does not hide the others.
    /// For `pci_devices`, see [`Device::of`].
    pub fn read(listing: &Listing, pci_devices: impl AsRef<Path>) -> Self {
        let mut counters = Self::default();
        for device in &listing.devices {
            let Some(directory) = counters.keep(Device::of(device, &pci_devices)) else { continue };
            for id in device.subdevices() {
                let errors = counters.keep(directory.subdevice_errors(id.index));
                counters.subdevices.extend(errors.map(|errors| (id, errors)));
            }
            for id in
                listing.ports.iter().map(|port| port.id).filter(|id| id.fabric_id == device.id)
            {
                let errors = counters.keep(directory.port_errors(id.subdevice, id.number));
                counters.ports.extend(errors.map(|errors| (id, errors)));
            }
        }
        counters
    }

    fn keep<T>(&mut self, read: Result<T, Error>) -> Option<T> {
        read.map_err(|error| _ = self.first_failure.get_or_insert(error)).ok()
    }
}

/// Why sysfs did not have the answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The directory has no entry of the driver.
    #[error("{path:?} has no Xe Link device: the GPU has none, or the driver is not loaded")]
    #[non_exhaustive]
    NoDevice {
        /// The GPU's directory.
        path: PathBuf,
    },
    /// A file or directory cannot be read. Error counters are for root only.
    #[error("cannot read {path:?}")]
    #[non_exhaustive]
    Read {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file does not hold what the driver writes there.
    #[error("{path:?} holds {text:?}, which is not a number in range")]
    #[non_exhaustive]
    Value {
        /// The file.
        path: PathBuf,
        /// The start of its text.
        text: String,
    },
}

impl Device {
    /// Looks in a GPU's PCI directory, such as `/sys/bus/pci/devices/0000:58:00.0`, for the entry
    /// `iaf.N` of older drivers or `MODULE.iaf.N` of newer ones.
    pub fn find(pci_path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = pci_path.as_ref();
        let names = fs::read_dir(path)
            .and_then(|list| {
                list.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>, _>>()
            })
            .map_err(|source| Error::Read { path: path.into(), source })?;
        let name =
            names.iter().filter_map(|name| name.to_str()).filter(|n| is_driver_entry(n)).min();
        let name = name.ok_or_else(|| Error::NoDevice { path: path.into() })?;
        Ok(Self { path: path.join(name) })
    }

    /// Finds a device that the driver has listed. `pci_devices` is [`PCI_DEVICES`], unless sysfs is
    /// mounted elsewhere, as in a container.
    pub fn of(device: &wire::Device, pci_devices: impl AsRef<Path>) -> Result<Self, Error> {
        let (root, address) = (pci_devices.as_ref(), Path::new(&device.properties.pci_address));
        // The address is the peer's text, so it must not lead out of that directory.
        if address.file_name() != Some(address.as_os_str()) {
            return Err(Error::NoDevice { path: root.into() });
        }
        Self::find(root.join(address))
    }

    /// The device's name in netlink commands.
    pub fn fabric_id(&self) -> Result<FabricId, Error> {
        let parse = |text: &str| u32::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        self.read("iaf_fabric_id", parse).map(FabricId)
    }

    /// A subdevice's own errors. Only root can read them.
    pub fn subdevice_errors(&self, subdevice: u8) -> Result<SubdeviceErrors, Error> {
        let count = |name| self.read(&format!("sd.{subdevice}/{name}"), |text| text.parse().ok());
        let firmware_errors = count("fw_error")?;
        Ok(SubdeviceErrors { firmware_errors, firmware_comm_errors: count("fw_comm_errors")? })
    }

    /// A port's errors. Only root can read them.
    pub fn port_errors(&self, subdevice: u8, port: u8) -> Result<PortErrors, Error> {
        let folder = format!("sd.{subdevice}/port.{port}");
        let count = |name| self.read(&format!("{folder}/{name}"), |text| text.parse().ok());
        let link_failures = count("link_failures")?;
        Ok(PortErrors { link_failures, link_degrades: count("link_degrades")? })
    }

    fn read<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        let path = self.path.join(name);
        let mut text = String::new();
        match File::open(&path).and_then(|f| f.take(MAX_VALUE_BYTES).read_to_string(&mut text)) {
            Ok(_) => parse(text.trim()).ok_or(Error::Value { path, text }),
            Err(source) => Err(Error::Read { path, source }),
        }
    }
}

fn is_driver_entry(name: &str) -> bool {
    let mut parts = name.rsplit('.');
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    parts.next().is_some_and(is_number) && parts.next() == Some("iaf")
}
