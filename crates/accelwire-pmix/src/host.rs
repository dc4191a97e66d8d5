//! Fetches what the core decides on: this host's interfaces, environment and Open MPI installation.

use std::ffi::OsString;
use std::io::{self, Read};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, iter};

use accelwire_core::ompi::mca::{Installation, Interface, Params};
use accelwire_os::{Clock, Watch};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags, if_nametoindex};
use nix::sys::socket::SockaddrStorage;

use crate::library::SONAME;

/// The programs that start ranks: `mpirun` and its daemon on other hosts, in 4.1 and in 5.0.
const LAUNCHERS: [&str; 5] = ["orterun", "orted", "mpirun", "prte", "prted"];

/// `ompi_info` takes a fraction of a second, unless it is on a file system that hangs.
const OMPI_INFO_TIMEOUT: Duration = Duration::from_secs(120);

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

/// Asks the job's `ompi_info`. Nothing else knows where the site's files are, or 4.1's release.
pub(crate) fn installation() -> Installation {
    let program = find_ompi_info();
    run_ompi_info(&program).unwrap_or_else(|error| {
        log::warn!(
            "{program:?} failed ({error}), so the site's parameter files are not read; \
             put the job's ompi_info on PATH"
        );
        Installation::default()
    })
}

/// The one beside the launcher that started us comes first, since `PATH` may lead to another.
fn find_ompi_info() -> PathBuf {
    let beside_launcher = launcher().map(|(_, program)| program.with_file_name("ompi_info"));
    let in_prefix = env::var_os("OPAL_PREFIX").map(|path| Path::new(&path).join("bin/ompi_info"));
    let near_library =
        env::var_os("OMPI_LIBDIR_LOC").map(|path| Path::new(&path).join("../bin/ompi_info"));
    let mut candidates = [near_library, beside_launcher, in_prefix].into_iter().flatten();
    candidates.find(|path| path.is_file()).unwrap_or("ompi_info".into())
}

/// The libraries to try when the caller has named none, the best first.
///
/// The launcher's own is best. When a 4.2 library connects to a 5.0 launcher, that at times gives
/// the real ranks job data which they cannot read, and their `MPI_Init` fails.
pub(crate) fn pmix_libraries(installation: &Installation) -> Vec<OsString> {
    let loaded_by_launcher = launcher().and_then(|(process, _)| {
        let maps = fs::read_to_string(process.join("maps")).ok()?;
        let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        paths.find(|path| path.contains("/libpmix.so.2")).map(PathBuf::from)
    });
    let bundled = installation.library_folder.as_ref().map(|folder| Path::new(folder).join(SONAME));
    let paths = [loaded_by_launcher, bundled].into_iter().flatten().filter(|path| path.exists());
    paths.map(OsString::from).chain([SONAME.into()]).collect()
}

/// The folder in `/proc` and the program of the nearest of our ancestors that is a launcher. A
/// script or a debugger may lie between.
fn launcher() -> Option<(PathBuf, PathBuf)> {
    let parent_of = |process: &PathBuf| {
        let status = fs::read_to_string(process.join("status")).ok()?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some(Path::new("/proc").join(id.trim()))
    };
    iter::successors(Some("/proc/self".into()), parent_of).find_map(|process| {
        let program = fs::read_link(process.join("exe")).ok()?;
        LAUNCHERS.iter().any(|name| program.ends_with(name)).then_some((process, program))
    })
}

fn run_ompi_info(program: &Path) -> io::Result<Installation> {
    let mut command = Command::new(program);
    // We want all that is installed, and a bad parameter must not stop it.
    let is_param = |name: &OsString| name.as_encoded_bytes().starts_with(b"OMPI_MCA_");
    for name in env::vars_os().map(|(name, _)| name).filter(is_param) {
        command.env_remove(name);
    }
    command.env("OMPI_MCA_mca_base_param_files", "none").args(["--all", "--parsable"]);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let output = read_output(&mut child);
    _ = child.kill();
    _ = child.wait();
    Installation::from_ompi_info(&String::from_utf8_lossy(&output?))
        .ok_or_else(|| io::Error::other("it printed no version"))
}

fn read_output(child: &mut Child) -> io::Result<Vec<u8>> {
    let mut pipe = child.stdout.take().expect("it was piped");
    let clock = Clock::new();
    let deadline = clock.now() + OMPI_INFO_TIMEOUT;
    let (mut output, mut chunk) = (Vec::new(), [0; 16 << 10]);
    loop {
        let mut watch = [Watch::new(pipe.as_fd(), true, false)];
        if accelwire_os::poll(&mut watch, &clock, Some(deadline))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        match pipe.read(&mut chunk)? {
            0 => return Ok(output),
            len => output.extend(&chunk[..len]),
        }
    }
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
