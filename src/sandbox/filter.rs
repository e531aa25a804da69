//! Seccomp filters in which each system call has its own verdict, and the refusals that both tiers share.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::sys;

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;

/// Kernel interfaces that no build needs, and that reach past the walls or have a record of doing so.
/// `ptrace` stays, for sanitizers and debuggers: the kernel keeps it from every process outside.
const REFUSED: [i64; 9] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fail(i32),
    /// The supervisor decides. A failure that also matches comes first.
    Refer,
}

/// A test of the low 32 bits of the argument at an index.
#[derive(Clone, Copy)]
pub enum Arg {
    Is(u8, i32),
    IsNot(u8, i32),
    HasBit(u8, i32),
}

/// Whatever no rule matches is allowed.
pub struct Filter(BTreeMap<Verdict, BTreeMap<i64, Vec<Vec<Arg>>>>);

impl Filter {
    pub fn new() -> Self {
        let mut filter = Self(BTreeMap::new());
        filter.always(&REFUSED, Verdict::Fail(libc::EPERM));
        // These type into a terminal, for its shell to run later.
        for request in [libc::TIOCSTI, libc::TIOCLINUX] {
            filter.when(libc::SYS_ioctl, &[Arg::Is(1, request as i32)], Verdict::Fail(libc::EPERM));
        }
        // Other families, such as a virtual machine's line to its host, ignore network namespaces.
        let usual = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        filter.when(libc::SYS_socket, &usual.map(|family| Arg::IsNot(0, family)), Verdict::Fail(libc::EAFNOSUPPORT));
        filter
    }

    pub fn always(&mut self, calls: &[i64], verdict: Verdict) {
        self.0.entry(verdict).or_default().extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    /// Gives the verdict when all the tests hold.
    pub fn when(&mut self, call: i64, tests: &[Arg], verdict: Verdict) {
        self.0.entry(verdict).or_default().entry(call).or_default().push(tests.into());
    }

    /// Binds this process and its descendants. Returns the descriptor on which referred calls arrive, if any do.
    pub fn install(&self) -> io::Result<Option<OwnedFd>> {
        let program = self.compile().map_err(io::Error::other)?;
        if self.0.contains_key(&Verdict::Refer) {
            sys::install_referring_filter(&program).map(Some)
        } else {
            seccompiler::apply_filter(&program).map(|()| None).map_err(io::Error::other)
        }
    }

    /// seccompiler builds programs with one verdict, and none that refers. So this builds one for each verdict and
    /// joins them: where one would allow a call, it jumps to the next.
    fn compile(&self) -> Result<BpfProgram, BackendError> {
        let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        // x32 has the architecture tag of x86-64 and its own numbers for the same calls.
        let mut program = vec![
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
            step(RETURN.into(), 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        for (verdict, calls) in &self.0 {
            let rules = calls
                .iter()
                .map(|(&call, rules)| Ok((call, rules.iter().map(|tests| rule(tests)).collect::<Result<_, _>>()?)))
                .collect::<Result<_, BackendError>>()?;
            let architecture = std::env::consts::ARCH.try_into()?;
            let part: BpfProgram =
                SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trap, architecture)?.try_into()?;
            let matched = match verdict {
                Verdict::Fail(errno) => libc::SECCOMP_RET_ERRNO | *errno as u32,
                Verdict::Refer => libc::SECCOMP_RET_USER_NOTIF,
            };
            let steps_left = (0..part.len() as u32).rev();
            program.extend(part.into_iter().zip(steps_left).map(|(old, left)| match (old.code, old.k) {
                (RETURN, libc::SECCOMP_RET_ALLOW) => step(libc::BPF_JMP | libc::BPF_JA, 0, left),
                (RETURN, libc::SECCOMP_RET_TRAP) => step(RETURN.into(), 0, matched),
                _ => old,
            }));
        }
        program.push(step(RETURN.into(), 0, libc::SECCOMP_RET_ALLOW));
        Ok(program)
    }
}

fn rule(tests: &[Arg]) -> Result<SeccompRule, BackendError> {
    let word = |value: i32| u64::from(value as u32);
    let conditions = tests.iter().map(|&test| {
        let (index, comparison, value) = match test {
            Arg::Is(index, value) => (index, SeccompCmpOp::Eq, value),
            Arg::IsNot(index, value) => (index, SeccompCmpOp::Ne, value),
            Arg::HasBit(index, bit) => (index, SeccompCmpOp::MaskedEq(word(bit)), bit),
        };
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, word(value))
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}
