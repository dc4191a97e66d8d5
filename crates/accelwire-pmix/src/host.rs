//! Fetches what the core decides on: this host's interfaces, devices and environment.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;
use std::{env, fs, io};

use accelwire_core::ompi::mca::{Installation, Interface, Params};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags, if_nametoindex};
use nix::sys::socket::SockaddrStorage;

/// The addresses of the interfaces that are up.
pub(crate) fn interfaces() -> io::Result<Vec<Interface>> {
    let describe = |interface: InterfaceAddress| {
        interface.flags.contains(InterfaceFlags::IFF_UP).then_some(())?;
        let prefix_len = match ip_of(interface.netmask?)? {
            IpAddr::V4(mask) => mask.to_bits().leading_ones(),
            IpAddr::V6(mask) => mask.to_bits().leading_ones(),
        };
        let index = if_nametoindex(interface.interface_name.as_str()).ok()?;
        let ip = ip_of(interface.address?)?;
        Some(Interface::new(interface.interface_name, index, ip, prefix_len))
    };
    Ok(getifaddrs()?.filter_map(describe).collect())
}

/// The MCA parameters of this process.
pub(crate) fn params(installation: &Installation) -> Params {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let environment = env::vars_os().map(|(name, value)| (text(name), text(value)));
    // Like Open MPI, this asks the password file if `HOME` is not set.
    let home = env::home_dir().map(|home| ("HOME".into(), text(home.into())));
    let params = Params::read(environment.chain(home), installation, |path| fs::read(path).ok());
    params.warnings().for_each(|warning| log::warn!("{warning}"));
    params
}

/// Whether a launcher's variables say that it has started other tasks beside this one.
pub(crate) fn is_one_of_several_tasks() -> bool {
    // Not `SLURM_NTASKS`, which a batch script has too, and hands to a program that it runs alone.
    let counts = ["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"];
    let count = |name| env::var(name).ok()?.parse::<u32>().ok();
    // A launcher that speaks PMI over a port gives each task its number, but not the count.
    let numbers = ["SLURM_PROCID", "PMI_RANK", "PMI_ID"];
    counts.into_iter().any(|name| count(name) > Some(1))
        || numbers.into_iter().any(|name| count(name) > Some(0))
}

/// The drivers of the InfiniBand and RoCE devices, such as `mlx5_core`.
pub(crate) fn infiniband_drivers() -> Vec<String> {
    let devices = fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    let drivers = devices.filter_map(|each| fs::read_link(each.path().join("device/driver")).ok());
    drivers.filter_map(|path| Some(path.file_name()?.to_str()?.into())).collect()
}

/// Whether CUDA can reach a GPU from here.
pub(crate) fn has_gpu() -> bool {
    Path::new("/dev/nvidiactl").exists()
}

pub(crate) fn has_xpmem() -> bool {
    Path::new("/dev/xpmem").exists()
}

fn ip_of(address: SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = address.as_sockaddr_in().map(|address| address.ip().into());
    ipv4.or_else(|| address.as_sockaddr_in6().map(|address| address.ip().into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_loopback_with_its_prefix() {
        let interfaces = super::interfaces().unwrap();
        let loopback = interfaces.iter().find(|each| each.ip.to_string() == "127.0.0.1").unwrap();
        assert_eq!((loopback.name.as_str(), loopback.prefix_len), ("lo", 8));
    }
}
