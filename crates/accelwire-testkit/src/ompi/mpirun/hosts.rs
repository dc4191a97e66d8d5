//! Several hosts on one machine: network namespaces whose interfaces meet on bridges.

use std::fs;
use std::io::Read;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::OpenMpi;

/// Hosts for one test, cut off from every other network. Making them needs root.
///
/// Host `n` is named `hostN` and has the address `10.1.0.(n + 1)/24` on `eth0`. All share the
/// file system. Dropping them ends whatever still runs on them.
#[derive(Debug)]
pub struct Hosts {
    hosts: Vec<Namespace>,
    /// Has the bridges.
    switch: Namespace,
    networks: u8,
    folder: TempDir,
}

/// A network namespace with a host name of its own, and the idle process that keeps it alive.
#[derive(Debug)]
struct Namespace(Child);

impl Hosts {
    /// `count` hosts on one network.
    pub fn new(count: usize) -> Self {
        let hosts = (0..count).map(|host| Namespace::new(&format!("host{host}"))).collect();
        let folder = tempfile::tempdir().expect("the temporary folder is writable");
        let mut hosts = Self { hosts, switch: Namespace::new("switch"), networks: 0, folder };
        hosts.add_network();
        hosts.write_ssh_agent();
        hosts
    }

    /// Joins all hosts by one more network. The second is `10.2.0.0/24` on `eth1`, and so on.
    pub fn add_network(&mut self) {
        let network = self.networks;
        self.networks += 1;
        let mut cabling = format!("ip link add bridge{network} up type bridge\n");
        for (host, namespace) in self.hosts.iter().enumerate() {
            cabling += &format!(
                "ip link add port{network}-{host} up master bridge{network} \
                 type veth peer name eth{network} netns {}\n",
                namespace.0.id()
            );
        }
        self.switch.run(&cabling);
        for (host, namespace) in self.hosts.iter().enumerate() {
            let address = address(network, host);
            namespace.run(&format!(
                "ip address add {address}/24 dev eth{network}; ip link set eth{network} up"
            ));
        }
    }

    /// The address of `host` on the first network.
    pub fn address(&self, host: usize) -> Ipv4Addr {
        address(0, host)
    }

    /// The hosts' home folder, which is also for a test's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs shell commands on `host`, such as `nft` rules. They must succeed.
    pub fn run(&self, host: usize, script: &str) {
        self.hosts[host].run(script);
    }

    /// A command that becomes `program` on `host`.
    pub fn command(&self, host: usize, program: impl AsRef<Path>) -> Command {
        let mut command = self.hosts[host].command(program.as_ref());
        command.env("HOME", self.folder()).env("TMPDIR", self.folder());
        command
    }

    /// `mpirun` on host 0, with no choice of transport or collectives. Append options, then
    /// [`rank`](Self::rank) and a program for each rank.
    pub fn mpirun(&self, open_mpi: &OpenMpi) -> Command {
        let mut command = self.command(0, open_mpi.program("mpirun"));
        command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
        // There are more ranks than cores.
        command.args(["--timeout", "100", "--mca", "mpi_yield_when_idle", "1"]);
        command.env("OMPI_MCA_plm_rsh_agent", self.ssh_agent());
        command.env("PRTE_MCA_plm_ssh_agent", self.ssh_agent());
        command.stdin(Stdio::null());
        command
    }

    /// The arguments of `mpirun` that put `rank` on `host`. Its program comes next.
    pub fn rank(&self, rank: usize, host: usize) -> Vec<String> {
        let place = [":", "-np", "1", "--host", &self.address(host).to_string()].map(String::from);
        place[usize::from(rank == 0)..].to_vec()
    }

    fn ssh_agent(&self) -> PathBuf {
        self.folder().join("agent")
    }

    /// Like ssh, the agent passes on none of its caller's environment.
    fn write_ssh_agent(&self) {
        let mut script = String::from("#!/bin/sh\ncase $1 in\n");
        for (host, namespace) in self.hosts.iter().enumerate() {
            script += &format!("{}|host{host}) pid={};;\n", self.address(host), namespace.0.id());
        }
        script += r#"*) echo "no host $1" >&2; exit 255;;
esac
shift
exec nsenter --target "$pid" --net --uts env -i PATH="$PATH" HOME="$HOME" TMPDIR="$TMPDIR" sh -c "$*"
"#;
        fs::write(self.ssh_agent(), script).expect("the folder is ours");
        fs::set_permissions(self.ssh_agent(), fs::Permissions::from_mode(0o755))
            .expect("it is ours");
    }
}

impl Namespace {
    fn new(name: &str) -> Self {
        // `cat` ends with its input, and so with this process at the latest.
        let script = format!("hostname {name}; ip link set lo up; echo; exec cat");
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--uts", "sh", "-ec", &script]);
        let started = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut holder = started.expect("unshare runs");
        let ready = holder.stdout.take().expect("it was piped").read_exact(&mut [0]);
        ready.expect("making a namespace needs root and iproute2");
        Self(holder)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--uts", "--target", &self.0.id().to_string()]).arg(program);
        command
    }

    fn run(&self, script: &str) {
        let status = self.command("sh".as_ref()).args(["-ec", script]).status();
        assert!(status.expect("nsenter runs").success(), "{script}");
    }

    /// The ids of the processes in it.
    fn processes(&self) -> Vec<String> {
        let namespace_of = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        let Some(ours) = namespace_of(&self.0.id().to_string()) else { return Vec::new() };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|pid| namespace_of(pid).as_ref() == Some(&ours)).collect()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // A daemon that a test has cut off from `mpirun` would not end by itself.
        let mut kill = Command::new("sh");
        _ = kill
            .args(["-c", r#"kill -KILL "$@" 2>/dev/null"#, "sh"])
            .args(self.processes())
            .status();
        _ = self.0.wait();
    }
}

fn address(network: u8, host: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, network + 1, 0, u8::try_from(host + 1).expect("a network has 254 hosts"))
}
