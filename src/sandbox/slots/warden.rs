//! The second tier inside the helper: Landlock's rules, and a seccomp filter for what they do not cover.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use ascender_actors::model::{Code, Doing, Fault, Result};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::mediator::{self, Mediator};
use super::sockets::{Relay, Sockets};
use crate::sandbox::family::field;
use crate::sandbox::filter::{Arg, Filter, Verdict};
use crate::sandbox::helper::{Warden, drop_privileges, limit_processes};
use crate::sandbox::plan::Plan;
use crate::sandbox::sys;
use crate::sandbox::view::Access;

/// The Landlock versions that first guard truncation, signals, and Unix sockets by path.
const GUARDS_TRUNCATION: i32 = 3;
const GUARDS_SIGNALS: i32 = 6;
const GUARDS_UNIX_SOCKETS: i32 = 9;
const NEWEST: ABI = ABI::V9;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Python's locks and pools need to make files in `/dev/shm`. Listing it is not among these.
const SHARED_MEMORY: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});

const REFUSE: Verdict = Verdict::Fail(libc::EACCES);

pub struct Landlock {
    abi: i32,
    /// Whether the supervisor may read a command's memory, and so the paths that it passes.
    reads_memory: bool,
    /// Whether it may also take a copy of a command's socket, which Docker forbids.
    borrows_sockets: bool,
}

pub fn set_up() -> Result<Landlock> {
    let abi = sys::landlock_abi().doing("find Landlock in the kernel")?;
    if abi < GUARDS_TRUNCATION {
        return Err(Fault::new(Code::Sandbox, format!("the kernel's Landlock is too old (version {abi})"), ""));
    }
    // The supervisor acts for the command, so it must be able to do no more than the command's user.
    drop_privileges()?;
    let scope = fs::read("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|text| field::<u8>(&text, ""));
    let reads_memory = scope.is_none_or(|scope| scope < 2);
    let borrowed =
        pidfd_open(getpid(), PidfdFlags::empty()).and_then(|own| pidfd_getfd(own, 0, PidfdGetfdFlags::empty()));
    Ok(Landlock { abi, reads_memory, borrows_sockets: reads_memory && borrowed.is_ok() })
}

impl Warden for Landlock {
    fn confine(&self, plan: &Plan) -> Result<Option<OwnedFd>> {
        // This bound counts all the user's processes, so it leaves room for as many as the machine has now, twice over.
        if let Some(running) = tasks_on_machine() {
            limit_processes(plan.limits.processes.saturating_add(running).saturating_mul(2))?;
        }
        if plan.has_a_way_out() && !self.reads_memory {
            return Err(no_door("kernel.yama.ptrace_scope is above 1"));
        }
        match restrict(plan).map_err(io::Error::other).doing("apply Landlock's rules")? {
            RulesetStatus::NotEnforced => return Err(Fault::new(Code::Sandbox, "Landlock is not enforced", "")),
            RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => {}
        }
        match self.filter(plan, true).install() {
            // A process has at most one supervisor, and inside another sandbox that place is taken.
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => match plan.ways_out().next() {
                Some(_) => return Err(no_door("it runs inside another sandbox")),
                None => self.filter(plan, false).install(),
            },
            installed => installed,
        }
        .doing("install the seccomp filter")
    }

    fn attend(&self, plan: &Plan, listener: OwnedFd) -> Result<()> {
        let replacing = Relay::Replacing { guarded: self.abi >= GUARDS_UNIX_SOCKETS };
        let relay = if self.borrows_sockets { Relay::Borrowing } else { replacing };
        let sockets = Sockets::new(relay, plan.ways_out()).doing("supervise the command")?;
        let mediator = Mediator::new(writable(plan).map(Path::to_owned).collect(), sockets);
        thread::Builder::new().spawn(move || mediator.serve(&listener)).map(drop).doing("supervise the command")
    }
}

impl Landlock {
    fn filter(&self, plan: &Plan, supervised: bool) -> Filter {
        let mut filter = Filter::new();
        mediator::refuse_unmediated(&mut filter);
        if supervised {
            mediator::refer_scheduling(&mut filter);
            if self.reads_memory {
                mediator::refer_metadata(&mut filter);
            }
            if self.abi < GUARDS_SIGNALS {
                mediator::refer_signals(&mut filter);
            }
        }

        let relayed = supervised && self.borrows_sockets && !plan.online;
        if relayed {
            filter.always(&[libc::SYS_connect, libc::SYS_listen], Verdict::Refer);
        } else if plan.has_a_way_out() {
            filter.always(&[libc::SYS_connect], Verdict::Refer);
            // Without a copy of the socket, the supervisor cannot keep a server from other machines.
            filter.always(&[libc::SYS_listen], REFUSE);
        }
        if self.abi < GUARDS_UNIX_SOCKETS {
            // A datagram names its receiver without a `connect`.
            let datagram = [Arg::Is(0, libc::AF_UNIX), Arg::HasBit(1, libc::SOCK_DGRAM)];
            filter.when(libc::SYS_socketpair, &datagram, REFUSE);
            filter.when(libc::SYS_socket, if relayed { &datagram } else { &datagram[..1] }, REFUSE);
        }
        filter.when(libc::SYS_socket, &[Arg::Is(0, libc::AF_NETLINK), Arg::IsNot(2, libc::NETLINK_ROUTE)], REFUSE);
        if !plan.online {
            close_network(&mut filter, relayed || plan.has_a_way_out());
        }
        filter
    }
}

fn no_door(why: &str) -> Fault {
    Fault::new(
        Code::Sandbox,
        format!("the landlock tier cannot let a command reach a provider or a forwarded port: {why}"),
        "",
    )
}

/// Leaves plain TCP if the supervisor makes each connection, and otherwise nothing.
fn close_network(filter: &mut Filter, relayed: bool) {
    for family in [libc::AF_INET, libc::AF_INET6].map(|family| Arg::Is(0, family)) {
        if !relayed {
            filter.when(libc::SYS_socket, &[family], REFUSE);
            continue;
        }
        // Every type but SOCK_STREAM has one of these bits.
        for bit in [2, 4, 8] {
            filter.when(libc::SYS_socket, &[family, Arg::HasBit(1, bit)], REFUSE);
        }
        filter.when(libc::SYS_socket, &[family, Arg::IsNot(2, 0), Arg::IsNot(2, libc::IPPROTO_TCP)], REFUSE);
    }
    // TCP Fast Open connects as it sends.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        filter.when(call, &[Arg::HasBit(flags, libc::MSG_FASTOPEN)], REFUSE);
    }
}

fn writable(plan: &Plan) -> impl Iterator<Item = &Path> {
    let caches = plan.access.iter().filter(|(_, access)| **access == Access::Write).map(|(path, _)| path.as_path());
    caches.chain(plan.places.all())
}

/// Applies as much as this kernel knows. The filter makes up for the rest.
fn restrict(plan: &Plan) -> Result<RulesetStatus, RulesetError> {
    let (mut readable, mut listable) = (vec![PathBuf::from("/proc")], Vec::new());
    for (path, _) in plan.access.iter().filter(|(_, access)| access.is_visible()) {
        carve(&plan.access, path, &mut readable, &mut listable);
    }
    let devices = DEVICES.into_iter().chain(plan.interactive.then_some("/dev/tty")).map(Path::new);
    let devices = devices.chain(plan.devices.iter().map(PathBuf::as_path));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    if !plan.online {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let restricted = ruleset
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(listable, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_file(NEWEST)))?
        .add_rules(path_beneath_rules(["/dev/shm"], SHARED_MEMORY))?
        .add_rules(path_beneath_rules(writable(plan), AccessFs::from_all(NEWEST)))?
        .restrict_self()?;
    Ok(restricted.ruleset)
}

/// A rule covers all that is beneath it, so a folder that holds something hidden is granted child by child.
fn carve(access: &BTreeMap<PathBuf, Access>, path: &Path, readable: &mut Vec<PathBuf>, listable: &mut Vec<PathBuf>) {
    let beneath = access.range(path.to_owned()..).take_while(|(below, _)| below.starts_with(path));
    let hidden: Vec<_> = beneath.map(|(_, access)| *access).filter(|access| !access.is_visible()).collect();
    if hidden.is_empty() {
        return readable.push(path.into());
    }
    if !hidden.contains(&Access::Private) {
        listable.push(path.into());
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule on a link would open whatever it points to.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && !access.contains_key(&entry.path()) {
            carve(access, &entry.path(), readable, listable);
        }
    }
}

fn tasks_on_machine() -> Option<u64> {
    field(fs::read_to_string("/proc/loadavg").ok()?.split_once('/')?.1.as_bytes(), "")
}
