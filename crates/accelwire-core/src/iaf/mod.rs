//! Intel's Xe Link fabric, through the `iaf_ze` generic netlink family of its driver.
//!
//! [`client`] talks to the driver, [`health`] judges what it says, and [`device`] stands in for
//! it. None has met Xe Link hardware: they are tested against recordings of the driver's netlink
//! code.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::iaf::client::{self, Client};
//! use accelwire_core::iaf::device::{self, Emulator, Topology};
//!
//! let mut emulator = Emulator::new(Topology::mesh(2), device::Config::default());
//! let mut client = Client::new(client::Config::default());
//! client.submit(client::Call::list_ports(None));
//!
//! let listing = loop {
//!     match client.poll(Time(0)) {
//!         client::Step::Event(client::Event::Ports { result, .. }) => break result?,
//!         client::Step::Event(_) => {}
//!         client::Step::Write => {
//!             let n = client.write_buf().len();
//!             emulator.read_buf().unwrap()[..n].copy_from_slice(client.write_buf());
//!             emulator.read_done(n, 100);
//!             client.write_done(n);
//!         }
//!         client::Step::Wait(_) => {
//!             assert_eq!(emulator.poll(Time(0)), device::Step::Write);
//!             let n = emulator.write_buf().len();
//!             client.read_buf().unwrap()[..n].copy_from_slice(emulator.write_buf());
//!             client.read_done(n);
//!             emulator.write_done(n);
//!         }
//!     }
//! };
//! assert_eq!(listing.ports.len(), 32);
//! # Ok::<(), client::Error>(())
//! ```

pub mod client;
pub mod device;
pub mod health;
pub mod wire;
