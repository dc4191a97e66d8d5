//! A job's MCA parameters, and what they ask of a rank that joins it.
//!
//! MCA parameters are Open MPI's settings: `mpirun --mca NAME VALUE`, `OMPI_MCA_*` variables and
//! the parameter files. Nothing on the wire announces them, so we must read them as the real ranks
//! do. [`Params`] does the reading. [`Site`] then obeys each parameter or refuses it by name.
//!
//! ```
//! use accelwire_core::ompi::mca::{Installation, Params, Site};
//! use accelwire_core::ompi::wire::modex::Release;
//!
//! let environment = [("HOME", "/home/me"), ("OMPI_MCA_btl_tcp_port_range_v4", "16")];
//! let read_file = |path: &str| {
//!     (path == "/home/me/.openmpi/mca-params.conf").then(|| b"btl_tcp_port_min_v4 = 2000".to_vec())
//! };
//! let installation = Installation::default();
//! let params = Params::read(environment, &installation, read_file);
//! let site = Site::new(Release::V4_1, params, installation)?;
//! assert_eq!(site.ports("10.0.0.1".parse()?), 2000..=2015);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collectives;
mod error;
mod file;
mod installation;
mod network;
mod param;
mod params;
mod rivals;
mod shm;
mod site;

pub use self::error::Error;
pub use self::installation::Installation;
pub use self::network::Interface;
pub use self::param::{Origin, Param};
pub use self::params::Params;
pub use self::site::{Fence, Site};
