//! Emulated machines with Debian's kernel, Python and stripped Erlang. They have no network.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian, erlang, tools};

pub const SERVICE: &str = "guest.service";
/// The guest has neither udev nor modules, and on a busy host it can be very slow.
const FOR_SYSTEMD: &str = "systemd.getty_auto=no systemd.mask=systemd-modules-load.service \
    systemd.default_timeout_start_sec=600";
const SUCCEEDED: &str = "the guest's command succeeded";
const SYSTEM_PACKAGES: &str = "busybox-static,coreutils,dash,erlang-base,erlang-crypto,python3,sed";

pub struct Cpu {
    /// As `uname -m` has it, and as Debian does.
    pub name: &'static str,
    debian: &'static str,
    qemu_package: &'static str,
    machine: &'static str,
    console: &'static str,
    /// The C++ compiler for it, and its package.
    compiler: (&'static str, &'static str),
}

pub const X86_64: Cpu = Cpu {
    name: "x86_64",
    debian: "amd64",
    qemu_package: "qemu-system-x86",
    machine: "-cpu Nehalem",
    console: "ttyS0",
    compiler: ("x86_64-linux-gnu-g++", "g++"),
};

/// With pointer authentication, by an algorithm that is quick to emulate.
pub const AARCH64: Cpu = Cpu {
    name: "aarch64",
    debian: "arm64",
    qemu_package: "qemu-system-arm",
    machine: "-M virt -cpu max,pauth-impdef=on,sve=off,sme=off",
    console: "ttyAMA0",
    compiler: ("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu"),
};

pub struct Guest {
    pub name: &'static str,
    pub cpu: &'static Cpu,
    /// Each with the Debian release that has it.
    pub linux: (&'static str, &'static str),
    pub otp: (u32, &'static str),
}

const LINUX_5_10: (&str, &str) = ("5.10", "bullseye");
const LINUX_6_1: (&str, &str) = ("6.1", "bookworm");
const LINUX_6_12: (&str, &str) = ("6.12", "trixie");
const OTP_25: (u32, &str) = (25, "bookworm");
const OTP_27: (u32, &str) = (27, "trixie");
const OTP_29: (u32, &str) = (29, "forky");

pub const GUESTS: [Guest; 6] = [
    Guest::new("x86_64-5.10", &X86_64, LINUX_5_10, OTP_27),
    Guest::new("x86_64-6.1", &X86_64, LINUX_6_1, OTP_27),
    Guest::new("x86_64-6.12", &X86_64, LINUX_6_12, OTP_27),
    Guest::new("arm64-5.10", &AARCH64, LINUX_5_10, OTP_25),
    Guest::new("arm64-6.1", &AARCH64, LINUX_6_1, OTP_29),
    Guest::new("arm64-6.12", &AARCH64, LINUX_6_12, OTP_27),
];

pub fn named(name: &str) -> Result<&'static Guest> {
    let known = GUESTS.map(|guest| guest.name).join(", ");
    (GUESTS.iter().find(|guest| guest.name == name))
        .with_context(|| format!("there is no guest {name}. Choose from {known}"))
}

/// The unit that runs `command` in `/guest`, on a disk for [`Guest::machine_on`].
pub fn service(command: &str) -> String {
    format!(
        "[Unit]\n\
         SuccessAction=poweroff-force\n\
         FailureAction=poweroff-force\n\
         [Service]\n\
         WorkingDirectory=/guest\n\
         Environment=PYTHONPATH=/guest/packages PYTHONUNBUFFERED=1\n\
         StandardOutput=tty\n\
         ExecStart=sh -c '{command} && echo \"$$0\"' \"{SUCCEEDED}\"\n"
    )
}

/// A guest that is ready to boot.
pub struct Machine {
    name: &'static str,
    qemu: Command,
    archive: Option<PathBuf>,
}

impl Machine {
    /// Gives what the console showed.
    pub fn run(mut self) -> Result<String> {
        let output = self.qemu.stdin(Stdio::null()).output()?;
        self.archive.map(std::fs::remove_file).transpose()?;
        let shown =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('\r', "");
        ensure!(
            shown.contains(SUCCEEDED),
            "{shown}\nit failed in {}",
            self.name
        );
        Ok(shown)
    }
}

impl Guest {
    const fn new(
        name: &'static str,
        cpu: &'static Cpu,
        linux: (&'static str, &'static str),
        otp: (u32, &'static str),
    ) -> Self {
        Self {
            name,
            cpu,
            linux,
            otp,
        }
    }

    fn work(&self) -> PathBuf {
        Path::new("target/guests").join(self.name)
    }

    /// A new directory that the guest sees as `/guest`, with the tests and their programs.
    pub fn prepare_files(&self, sh: &Shell, python: &Path) -> Result<PathBuf> {
        tools::need_programs(sh, &[self.cpu.compiler])?;
        // The oldest release has the headers for the NIF.
        erlang::release(sh, 25)?;
        erlang::release(sh, self.otp.0)?;
        sh.remove_path(self.work())?;
        let files = sh.create_dir(self.work().join("root/guest"))?;
        let (release, compiler) = (self.otp.0.to_string(), self.cpu.compiler.0);
        cmd!(sh, "cp -r tests {files}/tests").run()?;
        cmd!(
            sh,
            "{python} tests/support/builds.py {release} {compiler} {files}/programs"
        )
        .run()?;
        Ok(files)
    }

    /// A machine that will run `command` in `/guest`.
    pub fn machine(&self, sh: &Shell, command: &str) -> Result<Machine> {
        tools::need_programs(sh, &[("cpio", "cpio")])?;
        let archive = self.initial_file_system(sh, command)?;
        let mut machine = self.booting(sh, "maxcpus=1")?;
        machine.qemu.arg("-initrd").arg(&archive);
        machine.archive = Some(archive);
        Ok(machine)
    }

    /// A machine whose systemd will start [`SERVICE`] from `disk`, which stays as it is.
    pub fn machine_on(&self, sh: &Shell, disk: &Path) -> Result<Machine> {
        // Debian's cloud kernels need no module for NVMe.
        let options =
            format!("root=/dev/nvme0n1 rootwait rw systemd.wants={SERVICE} {FOR_SYSTEMD}");
        let mut machine = self.booting(sh, &options)?;
        let file = disk.display().to_string().replace(',', ",,");
        let drive = format!("file={file},format=raw,if=none,id=root,snapshot=on");
        (machine.qemu).args(["-drive", &drive, "-device", "nvme,drive=root,serial=root"]);
        Ok(machine)
    }

    fn booting(&self, sh: &Shell, options: &str) -> Result<Machine> {
        let qemu = format!("qemu-system-{}", self.cpu.name);
        tools::need_programs(sh, &[(&qemu, self.cpu.qemu_package)])?;
        let kernel = self.kernel(sh)?;
        sh.create_dir(self.work())?;
        let log = self.work().join("console.log");
        let (machine, console) = (self.cpu.machine.split(' '), self.cpu.console);
        let options = format!("console={console} quiet panic=-1 mitigations=off {options}");
        let qemu = cmd!(
            sh,
            "timeout 1800 {qemu} {machine...} -accel tcg -smp 2 -m 3G -nic none"
        )
        .args("-no-reboot -display none -serial chardev:console -monitor none".split(' '))
        .args([
            "-chardev",
            &format!("stdio,id=console,logfile={}", log.display()),
        ])
        .args([Path::new("-kernel"), &kernel])
        .args(["-append", &options]);
        Ok(Machine {
            name: self.name,
            qemu: qemu.into(),
            archive: None,
        })
    }

    fn kernel(&self, sh: &Shell) -> Result<PathBuf> {
        let ((version, suite), cpu) = (self.linux, self.cpu.debian);
        let root = debian::unpack(sh, "linux", suite, cpu, &format!("linux-image-cloud-{cpu}"))?;
        let name = format!("/vmlinuz-{version}.");
        let mut files = sh.read_dir(root.join("boot"))?.into_iter();
        (files.find(|path| path.to_string_lossy().contains(&name)))
            .with_context(|| format!("Debian {suite} has no Linux {version}"))
    }

    fn initial_file_system(&self, sh: &Shell, command: &str) -> Result<PathBuf> {
        let system = debian::unpack(sh, "system", self.otp.1, self.cpu.debian, SYSTEM_PACKAGES)?;
        let root = self.work().join("root");
        for directory in ["proc", "sys", "dev", "tmp", "root"] {
            sh.create_dir(root.join(directory))?;
        }
        // Unpacking does not make the links of a merged /usr.
        for directory in ["bin", "lib", "lib64"]
            .into_iter()
            .filter(|it| !system.join(it).exists())
        {
            cmd!(sh, "ln -sfn usr/{directory} {root}/{directory}")
                .quiet()
                .run()?;
        }
        let init = format!(
            "#!/bin/busybox sh\n\
             export PATH=/usr/bin:/bin HOME=/root LANG=C.UTF-8 PYTHONPATH=/guest/packages\n\
             busybox mount -t proc proc /proc\n\
             busybox mount -t sysfs sysfs /sys\n\
             busybox mount -t devtmpfs dev /dev\n\
             cd /guest && {command} && echo \"{SUCCEEDED}\"\n\
             busybox poweroff -f\n"
        );
        sh.write_file(root.join("init"), init)?;
        cmd!(sh, "chmod +x {root}/init").quiet().run()?;

        // The kernel unpacks archives that follow each other.
        let archive = sh.current_dir().join(self.work()).join("initramfs");
        let pack = r#"for tree in "$1" "$2"; do
            (cd "$tree" && find . -path ./usr/share -prune -o -path ./var -prune -o -print |
                cpio --quiet -o -H newc -R 0:0) || exit
        done > "$3""#;
        cmd!(sh, "sh -c {pack} sh {system} {root} {archive}")
            .quiet()
            .run()?;
        Ok(archive)
    }
}
