//! Real sync files and sync objects. Boots each of Debian's kernels under QEMU, with this same
//! program inside. `.ci/live/fence` prepares the folder that `ACCELWIRE_FENCE_LAB` names.

mod checks;
mod sync_objects;
mod vgem;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// The test to run is a kernel argument, which `init` receives as a variable.
const INIT: &str = r#"#!/busybox sh
/busybox mkdir -p /proc /sys /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do /busybox insmod "$module"; done
/test --ignored --nocapture --exact "$ACCELWIRE_FENCE_GUEST"
/busybox poweroff -f
"#;

#[test]
#[ignore = "needs QEMU and Debian's kernel"]
fn linux_6_1() {
    in_guest("linux_6_1", || checks::run(false));
}

#[test]
#[ignore = "needs QEMU and Debian's kernel"]
fn linux_6_12() {
    in_guest("linux_6_12", || {
        checks::run(true);
        sync_objects::run();
    });
}

fn in_guest(test: &str, body: impl FnOnce()) {
    if env::var_os("ACCELWIRE_FENCE_GUEST").is_some() {
        return body();
    }
    let lab = PathBuf::from(env::var_os("ACCELWIRE_FENCE_LAB").expect("run .ci/live/fence"));
    let scratch = tempfile::tempdir().unwrap();
    let initramfs = pack(&lab, &lab.join(test), scratch.path());
    let console = output(
        Command::new("timeout")
            .arg("300")
            .arg(lab.join("usr/bin/qemu-system-x86_64"))
            .env("QEMU_MODULE_DIR", lab.join("usr/lib/x86_64-linux-gnu/qemu"))
            .args(["-L".into(), lab.join("usr/share/seabios")])
            .args(["-L".into(), lab.join("usr/share/qemu")])
            .args("-accel tcg -m 512 -nodefaults -nic none -display none -no-reboot".split(' '))
            .args(["-vga", "none", "-device", "virtio-gpu-pci", "-serial", "stdio", "-append"])
            .arg(format!("console=ttyS0 quiet panic=-1 ACCELWIRE_FENCE_GUEST={test}"))
            .args(["-kernel".into(), lab.join(test).join("vmlinuz"), "-initrd".into(), initramfs]),
    );
    println!("{console}");
    // QEMU's exit status does not carry the guest's.
    assert!(console.contains("test result: ok. 1 passed"), "the checks failed in the guest");
}

/// Makes an initramfs of busybox, the kernel's modules, this program and its shared libraries.
fn pack(lab: &Path, kernel: &Path, scratch: &Path) -> PathBuf {
    let (root, program) = (scratch.join("root"), env::current_exe().unwrap());
    fs::create_dir(&root).unwrap();
    fs::write(root.join("init"), INIT).unwrap();
    fs::copy(&program, root.join("test")).unwrap();
    fs::copy(lab.join("bin/busybox"), root.join("busybox")).unwrap();
    output(Command::new("cp").arg("-r").args([&kernel.join("modules"), &root]));
    let libraries = output(Command::new("ldd").arg(&program));
    let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    output(Command::new("cp").args(["--parents", "--dereference"]).args(libraries).arg(&root));
    let archive = "chmod +x init && find . | ./busybox cpio -o -H newc > ../initramfs";
    output(Command::new("sh").args(["-c", archive]).current_dir(&root));
    scratch.join("initramfs")
}

fn output(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{text}", output.status);
    text
}
