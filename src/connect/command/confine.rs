//! Confining a command that may run what a script wrote.
//!
//! Landlock decides which files it can open and which processes it can signal. What Landlock does
//! not govern, a seccomp filter takes away. Both bind the thread that sets them and all that it
//! starts, so each command is started from a thread of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::connect::Environment;
use crate::connect::process::{self, Process, ProcessGroup};

/// The first byte of a confined command's stdin, for which it waits.
///
/// The thread that started it shares its confinement, and so is within reach of its signals. That
/// thread must be gone before anything untrusted runs.
pub const GO_AHEAD: u8 = b'\n';

/// The first version that confines signals, which came with Linux 6.12.
const LANDLOCK: ABI = ABI::V6;

/// The system's programs, and what they read in order to start.
const SYSTEM: &[&str] = &[
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/share",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/local/libexec",
    "/usr/local/include",
    "/usr/local/share",
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/ssl/openssl.cnf",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
];

/// Calls that reach the network, other processes, or objects of the kernel's that others share.
const REFUSED: &[i64] = &[
    libc::SYS_socket,
    libc::SYS_io_uring_setup,
    libc::SYS_ptrace,
    libc::SYS_perf_event_open,
    libc::SYS_bpf,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgget,
    libc::SYS_msgctl,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semget,
    libc::SYS_semctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmget,
    libc::SYS_shmctl,
    libc::SYS_shmat,
    libc::SYS_inotify_add_watch,
    libc::SYS_fanotify_init,
];

/// Calls that act on the process in their first argument, where 0 is the caller.
const ONLY_ON_ITSELF: &[i64] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

const SYS_FCHMODAT2: i64 = 452;
/// The newest call that these lists have been checked against. The later ones seem not to exist.
const LAST_KNOWN_CALL: u32 = 462;

/// Calls that succeed and do nothing. Landlock would let them change the mode, owner, times or
/// attributes of any file of the user's, a world's files have none of those, and ordinary programs
/// such as `sed -i` and `tar` give up if they fail.
const IGNORED: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    libc::SYS_setpriority,
    libc::SYS_ioprio_set,
    // A process that left the group would outlive the call.
    libc::SYS_setsid,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// The `ioctl`s that change a file which is open only for reading: its flags, its version, its
/// extended flags, and sealing it with fs-verity.
const CHANGING_IOCTLS: [u64; 4] = [0x4008_6602, 0x4008_7602, 0x401c_5820, 0x4080_6685];

pub struct Confinement<'a> {
    copy: &'a Path,
    readable: Vec<PathBuf>,
    environment: &'a Environment,
}

impl<'a> Confinement<'a> {
    /// Lets a command write to `copy`, and read the system's programs and `read`.
    pub fn new(copy: &'a Path, read: &[PathBuf], environment: &'a Environment) -> io::Result<Self> {
        let system = SYSTEM.iter().map(std::fs::canonicalize);
        let mut readable = Vec::from_iter(system.flatten());
        for path in read {
            let full = match (path.strip_prefix("~"), environment.home_folder()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => environment.resolve(path),
            };
            readable.push(full.canonicalize().map_err(|error| {
                io::Error::other(format!("`read` names {}: {error}", path.display()))
            })?);
        }
        Ok(Self {
            copy,
            readable,
            environment,
        })
    }

    /// A command that runs `script` in the copy, once it has read [`GO_AHEAD`].
    pub fn command(&self, script: &str) -> Command {
        // Whoever started us may have left descriptors open, which no confinement would cover.
        let closing = "3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-";
        let mut command = process::shell(&format!(r#"read _ && exec /bin/sh -c "$0" {closing}"#));
        command
            .arg(script)
            .current_dir(self.copy)
            .env_clear()
            .env("PATH", self.search_path());
        command
    }

    /// Our `PATH` without the folders that cannot be read, whose programs would hide the system's.
    fn search_path(&self) -> OsString {
        let ours = self
            .environment
            .variable("PATH")
            .unwrap_or_else(|| "/usr/bin:/bin".into());
        let is_readable = |folder: &PathBuf| {
            let real = folder.canonicalize();
            real.is_ok_and(|real| self.readable.iter().any(|path| real.starts_with(path)))
        };
        std::env::join_paths(std::env::split_paths(&ours).filter(is_readable)).unwrap_or_default()
    }

    pub fn spawn(&self, mut command: Command, group: &ProcessGroup) -> io::Result<Process> {
        group.enrol(&mut command);
        let start = || {
            self.restrict_this_thread(group).map_err(|error| {
                io::Error::other(format!(
                    "this system cannot confine it, which takes Linux 6.12 with Landlock and seccomp; \
                     `confine = false` runs it with all of your rights ({error})"
                ))
            })?;
            command.spawn().map(Process)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, start)?;
            let panicked = |_| io::Error::other("confining it failed");
            thread.join().map_err(panicked)?
        })
    }

    fn restrict_this_thread(&self, group: &ProcessGroup) -> Result<(), Box<dyn std::error::Error>> {
        self.restrict_files()?;
        // Even root keeps no privilege, and Landlock has seen to it that no program regains one.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        };
        set_capabilities(None, sets)?;
        for filter in [unknown_calls(), refused_calls()?, ignored_calls(group)?] {
            seccompiler::apply_filter(&filter)?;
        }
        Ok(())
    }

    fn restrict_files(&self) -> Result<(), RulesetError> {
        let all = AccessFs::from_all(LANDLOCK);
        let read = AccessFs::from_read(LANDLOCK);
        let in_copy = all & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
        let on_null = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(all)?
            .scope(Scope::from_all(LANDLOCK))?
            .create()?
            .add_rules(path_beneath_rules(&self.readable, read))?
            .add_rules(path_beneath_rules(["/dev/null"], on_null))?
            .add_rules(path_beneath_rules([self.copy], in_copy))?
            .restrict_self()?;
        Ok(())
    }
}

/// For each call, the rules of which one must hold. A call with no rules always matches.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

fn rule(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule, BackendError> {
    let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?;
    SeccompRule::new(vec![condition])
}

/// A filter that answers the calls of `rules` with `errno`, and lets the others through.
fn filter(rules: Rules, errno: i32) -> Result<BpfProgram, BackendError> {
    let action = SeccompAction::Errno(errno.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?.try_into()
}

fn refused_calls() -> Result<BpfProgram, BackendError> {
    const SOCKET_TYPE_MASK: u64 = 0xf;
    let mut rules = Rules::from_iter(REFUSED.iter().map(|&call| (call, Vec::new())));
    for &call in ONLY_ON_ITSELF {
        rules.insert(call, vec![rule(0, SeccompCmpOp::Ne, 0)?]);
    }
    // A pair of stream sockets is only a pipe, but a datagram can be sent to any address.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        let is_kind = rule(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind as u64)?;
        rules.entry(libc::SYS_socketpair).or_default().push(is_kind);
    }
    let is_not_local = rule(0, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    rules
        .entry(libc::SYS_socketpair)
        .or_default()
        .push(is_not_local);
    for request in CHANGING_IOCTLS {
        let is_request = rule(1, SeccompCmpOp::Eq, request)?;
        rules.entry(libc::SYS_ioctl).or_default().push(is_request);
    }
    filter(rules, libc::EPERM)
}

fn ignored_calls(group: &ProcessGroup) -> Result<BpfProgram, BackendError> {
    let mut rules = Rules::from_iter(IGNORED.iter().map(|&call| (call, Vec::new())));
    let group = group.id().as_raw_pid().unsigned_abs().into();
    rules.insert(libc::SYS_setpgid, vec![rule(1, SeccompCmpOp::Ne, group)?]);
    filter(rules, 0)
}

/// Answers each call above [`LAST_KNOWN_CALL`] with `ENOSYS`, those of the x32 ABI too.
fn unknown_calls() -> BpfProgram {
    let instruction = |code: u32, k: u32| sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    };
    let load_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0);
    let skip_if_known = sock_filter {
        jf: 1,
        ..instruction(libc::BPF_JMP | libc::BPF_JGT | libc::BPF_K, LAST_KNOWN_CALL)
    };
    let refuse = libc::SECCOMP_RET_ERRNO | libc::ENOSYS.unsigned_abs();
    vec![
        load_number,
        skip_if_known,
        instruction(libc::BPF_RET | libc::BPF_K, refuse),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW),
    ]
}
