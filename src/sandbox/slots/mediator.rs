//! Decides the system calls that Landlock does not guard: changes to a file's mode, owner and times, calls aimed at
//! another process, and connections.
//!
//! A command can change its memory or its files after they were checked. So a call with a path is never let through:
//! the supervisor opens the target, checks what it has opened, and makes the change itself.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, Uid, chmod, chownat, fcntl_setfl, utimensat,
};
use rustix::io::Errno;
use rustix::process::{Pid, geteuid};

use super::sockets::Sockets;
use crate::sandbox::family::{Descendants, Kin, field, is_descendant};
use crate::sandbox::filter::{Arg, Filter, Verdict};
use crate::sandbox::sys;

const METADATA: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// Other ways to do the same, which C libraries either no longer use or can do without.
const ABSENT: &[i64] = &[
    452, // fchmodat2
    463, // setxattrat
    466, // removexattrat
    469, // file_setattr
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

const EXTENDED_ATTRIBUTES: [i64; 6] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR and FS_IOC_ENABLE_VERITY, which change a file that is open only for reading.
const FLAG_REQUESTS: [i32; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];

/// The first argument of each is a process, or 0 for the caller.
const SCHEDULING: [i64; 5] = [
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

const SIGNALS: [i64; 5] =
    [libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];

const IOPRIO_WHO_PROCESS: i32 = 1;
const F_SETOWN_EX: i32 = 15;
/// FIOSETOWN and SIOCSPGRP, which name the receiver of a descriptor's signals.
const OWNER_REQUESTS: [i32; 2] = [0x8901, 0x8902];

const FORBID: Verdict = Verdict::Fail(libc::EPERM);

pub fn refuse_unmediated(filter: &mut Filter) {
    filter.always(ABSENT, Verdict::Fail(libc::ENOSYS));
    // Copying tools carry on when a file system has no such attributes.
    filter.always(&EXTENDED_ATTRIBUTES, Verdict::Fail(libc::EOPNOTSUPP));
    for request in FLAG_REQUESTS {
        filter.when(libc::SYS_ioctl, &[Arg::Is(1, request)], FORBID);
    }
}

pub fn refer_metadata(filter: &mut Filter) {
    filter.always(METADATA, Verdict::Refer);
}

pub fn refer_scheduling(filter: &mut Filter) {
    for call in SCHEDULING {
        filter.when(call, &[Arg::IsNot(0, 0)], Verdict::Refer);
    }
    for (call, one_process) in
        [(libc::SYS_setpriority, libc::PRIO_PROCESS as _), (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS)]
    {
        filter.when(call, &[Arg::IsNot(0, one_process)], FORBID);
        filter.when(call, &[Arg::IsNot(1, 0)], Verdict::Refer);
    }
}

pub fn refer_signals(filter: &mut Filter) {
    filter.always(&SIGNALS, Verdict::Refer);
    filter.when(libc::SYS_fcntl, &[Arg::Is(1, libc::F_SETOWN)], Verdict::Refer);
    // These name their target by a descriptor or in memory, either of which can change after a check.
    filter.always(&[libc::SYS_pidfd_send_signal], Verdict::Fail(libc::ENOSYS));
    filter.when(libc::SYS_fcntl, &[Arg::Is(1, F_SETOWN_EX)], FORBID);
    for request in OWNER_REQUESTS {
        filter.when(libc::SYS_ioctl, &[Arg::Is(1, request)], FORBID);
    }
}

pub struct Mediator {
    writable: Vec<PathBuf>,
    sockets: Sockets,
}

pub enum Answer {
    /// The supervisor has made the call.
    Done,
    /// The kernel may make it.
    Proceed,
}

impl Mediator {
    pub fn new(writable: Vec<PathBuf>, sockets: Sockets) -> Self {
        Self { writable, sockets }
    }

    /// Runs on its own thread, until the supervisor ends.
    pub fn serve(mut self, listener: &OwnedFd) {
        loop {
            let call = match sys::receive_call(listener.as_fd()) {
                Ok(call) => call,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => continue,
                Err(_) => return,
            };
            let caller =
                Caller { thread: call.pid, call: call.id, listener: listener.as_fd(), writable: &self.writable };
            let (error, flags) = match decide(&caller, &mut self.sockets, call.data.nr.into(), call.data.args) {
                Ok(Answer::Done) => (0, 0),
                Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Err(error) => (-error.raw_os_error().unwrap_or(libc::EINVAL), 0),
            };
            // This fails if the caller has been killed meanwhile.
            let _ = sys::answer_call(listener.as_fd(), libc::seccomp_notif_resp { id: call.id, val: 0, error, flags });
        }
    }
}

fn decide(caller: &Caller, sockets: &mut Sockets, call: i64, arguments: [u64; 6]) -> io::Result<Answer> {
    let [a, b, c, d, e, _] = arguments;
    match call {
        libc::SYS_fchmod => set_mode(caller.descriptor(a)?, b),
        libc::SYS_fchmodat => set_mode(caller.path_at(a, b, 0)?, c),
        libc::SYS_fchown => set_owner(caller.descriptor(a)?, b, c),
        libc::SYS_fchownat => set_owner(caller.path_at(a, b, e)?, c, d),
        libc::SYS_utimensat if b == 0 => set_times(caller.descriptor(a)?, caller, c),
        libc::SYS_utimensat => set_times(caller.path_at(a, b, d)?, caller, c),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => set_mode(caller.path_at(WORKING_FOLDER, a, 0)?, b),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => set_owner(caller.path_at(WORKING_FOLDER, a, 0)?, b, c),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => set_owner(caller.path_at(WORKING_FOLDER, a, libc::AT_SYMLINK_NOFOLLOW as u64)?, b, c),
        libc::SYS_connect => return sockets.connect(caller, a, b, c),
        libc::SYS_listen => sockets.listen(caller, a, b),
        libc::SYS_setpriority | libc::SYS_ioprio_set => return aim_at(b as i32),
        libc::SYS_fcntl => return aim_at(c as i32),
        _ => return aim_at(a as i32),
    }
    .map(|()| Answer::Done)
}

/// `target` is a process, the negative of a group, or 0 for the caller's own.
fn aim_at(target: i32) -> io::Result<Answer> {
    let is_inside = match target {
        0 => true,
        -1 => return Err(Errno::PERM.into()),
        ..0 => Descendants::new().filter_map(Kin::of).any(|kin| -kin.group == target),
        _ => Pid::from_raw(target).is_some_and(is_descendant),
    };
    if is_inside { Ok(Answer::Proceed) } else { Err(Errno::SRCH.into()) }
}

fn set_mode(file: Target, mode: u64) -> io::Result<()> {
    Ok(chmod(file.path(), Mode::from_raw_mode(mode as u32 & 0o7777))?)
}

fn set_owner(file: Target, user: u64, group: u64) -> io::Result<()> {
    let given = |id: u64| Some(id as u32).filter(|&id| id != u32::MAX);
    match chownat(&file.0, "", given(user).map(Uid::from_raw), given(group).map(Gid::from_raw), AtFlags::EMPTY_PATH) {
        // `tar` and `cp -a` expect root to be able to give files away, and fail if it cannot.
        Err(Errno::PERM) if geteuid().is_root() => Ok(()),
        result => Ok(result?),
    }
}

fn set_times(file: Target, caller: &Caller, address: u64) -> io::Result<()> {
    let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        caller.read(address, words.as_flattened_mut())?;
    }
    let [a, b, c, d] = words.map(i64::from_ne_bytes);
    let (last_access, last_modification) = (Timespec { tv_sec: a, tv_nsec: b }, Timespec { tv_sec: c, tv_nsec: d });
    Ok(utimensat(CWD, file.path(), &Timestamps { last_access, last_modification }, AtFlags::empty())?)
}

pub const WORKING_FOLDER: u64 = libc::AT_FDCWD as u64;

/// The thread that made a call.
pub struct Caller<'a> {
    pub thread: u32,
    call: u64,
    listener: BorrowedFd<'a>,
    writable: &'a [PathBuf],
}

/// A file that is known to lie in a writable folder.
pub struct Target(OwnedFd);

impl Target {
    /// Leads to this very file, whatever has been renamed since it was opened.
    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

impl Caller<'_> {
    fn memory(&self) -> io::Result<File> {
        File::open(format!("/proc/{}/mem", self.thread))
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.memory()?.read_exact_at(buffer, address).map_err(|_| Errno::FAULT.into())
    }

    /// Puts `file` in place of one of the caller's descriptors, with the flags that that one has.
    pub fn replace(&self, fd: u64, file: BorrowedFd) -> io::Result<()> {
        let info = fs::read(format!("/proc/{}/fdinfo/{}", self.thread, fd as u32)).map_err(|_| Errno::BADF)?;
        let octal: String = field(&info, "flags:").ok_or(Errno::BADF)?;
        let flags = OFlags::from_bits_retain(u32::from_str_radix(&octal, 8).map_err(|_| Errno::BADF)?);
        fcntl_setfl(file, flags & OFlags::NONBLOCK)?;
        sys::replace_descriptor(self.listener, self.call, fd as u32, file, flags.contains(OFlags::CLOEXEC))
    }

    fn descriptor(&self, fd: u64) -> io::Result<Target> {
        self.open(fd, Path::new(""), OFlags::empty())
    }

    fn path_at(&self, folder: u64, address: u64, flags: u64) -> io::Result<Target> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        // The read stops short at the end of the caller's mapping.
        let length = self.memory()?.read_at(&mut buffer, address).map_err(|_| Errno::FAULT)?;
        let end = buffer[..length].iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?;
        let flags = AtFlags::from_bits_retain(flags as u32);
        if end == 0 && !flags.contains(AtFlags::EMPTY_PATH) {
            return Err(Errno::NOENT.into());
        }
        let follow =
            if flags.contains(AtFlags::SYMLINK_NOFOLLOW) && end > 0 { OFlags::NOFOLLOW } else { OFlags::empty() };
        self.open(folder, Path::new(OsStr::from_bytes(&buffer[..end])), follow)
    }

    /// Opens what `path` means to the caller, if that lies in a writable folder.
    pub fn open(&self, folder: u64, path: &Path, flags: OFlags) -> io::Result<Target> {
        let own = PathBuf::from(format!("/proc/{}", self.thread));
        let start =
            own.join(if folder as i32 == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{}", folder as i32) });
        let path = match path.strip_prefix("/proc/self") {
            Ok(rest) => own.join(rest),
            Err(_) if path.as_os_str().is_empty() => start,
            Err(_) => start.join(path),
        };
        let target = Target(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | flags, Mode::empty())?);
        let real = fs::read_link(target.path())?;
        if self.writable.iter().any(|folder| real.starts_with(folder)) { Ok(target) } else { Err(Errno::PERM.into()) }
    }
}
