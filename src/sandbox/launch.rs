//! The owner's side of one command: start the helper, gather the output, hear the report.
//!
//! The helper's stdin is a socket to the owner. When the owner's end closes, by a stop, cancellation or its death,
//! the helper kills the command. Unlike a parent-death signal, that does not depend on which thread started it.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ascender_actors::model::{Code, Doing, Fault, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

use super::capture::Capture;
use super::forward::Relay;
use super::plan::{Plan, Report};
use super::{Cancel, Door, Exit, Finished, Grants, Streams, TRIAL_LIMITS, helper};

/// Enough to empty the largest pipe, and an end even if a writer has outlived a killed helper.
const LAST_READS: usize = 64;

pub fn run(plan: &Plan, streams: Streams, grants: &Grants, cancel: &Cancel) -> Result<Finished> {
    if cancel.is_cancelled() {
        return Err(Fault::interrupted());
    }
    if grants.stop.is_some_and(Cancel::is_cancelled) {
        let (stdout, stderr, elapsed) = (Vec::new(), Vec::new(), Duration::ZERO);
        return Ok(Finished { exit: Exit::Stopped, stdout, stderr, elapsed, peak_memory: 0, collected: None });
    }
    if plan.online && plan.door.is_some() {
        return Err(broken("a command with the host's network cannot have a door".into()));
    }
    let stdin = match streams {
        Streams::Captured([]) => None,
        Streams::Captured(bytes) => Some(sealed_file(bytes).doing("hold the command's input")?),
        Streams::Inherited => io::stdin().as_fd().try_clone_to_owned().ok(),
    };
    let (control, theirs) = UnixStream::pair().doing("start the sandbox")?;
    let mut child = spawn(theirs, plan.interactive).doing("start the sandbox")?;
    let heard = send_plan(&control, plan, stdin)
        .and_then(|()| open_ways_out(&control, plan, grants.door))
        .and_then(|_relays| listen(&control, &mut child, plan, grants, cancel));
    // Whatever went wrong, this ends the command.
    let _ = control.shutdown(Shutdown::Both);
    let status = child.wait().doing("wait for the sandbox")?;
    if cancel.is_cancelled() {
        return Err(Fault::interrupted());
    }
    let [reply, stdout, stderr] = heard.map_err(|error| broken(format!("lost touch with the sandbox: {error}")))?;

    let mut parts = reply.splitn(2, |&byte| byte == b'\n');
    let report = match serde_json::from_slice::<Result<Report>>(parts.next().unwrap_or_default()) {
        Ok(Ok(report)) => report,
        Ok(Err(fault)) if fault.code == Code::DiskFull => return Err(fault),
        Ok(Err(fault)) => return Err(broken(fault.message)),
        Err(_) => return Err(broken(format!("the sandbox ended without a report ({status})"))),
    };
    let collected = parts.next().filter(|_| report.collected).map(Vec::from);
    let Report { exit, elapsed, peak_memory, .. } = report;
    Ok(Finished { exit, stdout, stderr, elapsed, peak_memory, collected })
}

/// Runs a trial, whose outcome must not depend on the owner's limits.
pub fn try_out(plan: Plan) -> Result<Finished> {
    let cancel = Cancel::new().doing("start a trial")?;
    run(
        &Plan { limits: TRIAL_LIMITS, forward: Default::default(), ..plan },
        Streams::Captured(&[]),
        &Grants::default(),
        &cancel,
    )
}

fn broken(message: String) -> Fault {
    Fault::new(Code::Sandbox, message, "run `ascender doctor` to see what works on this machine")
}

/// A file needs no writer, so it makes no difference whether or when the command reads it.
fn sealed_file(bytes: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(bytes)?;
    file.rewind()?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file.into())
}

fn spawn(control: UnixStream, interactive: bool) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(helper::NAME).env_clear().stdin(OwnedFd::from(control));
    if !interactive {
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    }
    command.spawn()
}

fn send_plan(mut control: &UnixStream, plan: &Plan, stdin: Option<OwnedFd>) -> io::Result<()> {
    send_descriptor(control, stdin.as_ref().map(AsFd::as_fd))?;
    let mut line = serde_json::to_vec(plan)?;
    line.push(b'\n');
    control.write_all(&line)
}

/// Takes the listeners that the helper has made, if it has, and lets the command start.
fn open_ways_out(control: &UnixStream, plan: &Plan, mut door: Option<&Door>) -> io::Result<Vec<Relay>> {
    let mut relays = Vec::new();
    for port in plan.ways_out() {
        match (door.take(), receive_descriptor(control)?) {
            (_, None) => continue,
            (Some(door), Some(listener)) => door.serve(listener.into()),
            (None, Some(listener)) => relays.push(Relay::start(listener.into(), port)?),
        }
        send_descriptor(control, None)?;
    }
    Ok(relays)
}

/// Reads the reply, stdout and stderr until the helper hangs up, or until cancellation.
fn listen(
    control: &UnixStream,
    child: &mut Child,
    plan: &Plan,
    grants: &Grants,
    cancel: &Cancel,
) -> io::Result<[Vec<u8>; 3]> {
    let stream = |source: Option<OwnedFd>, limit, tap| (source.map(File::from), Capture::new(limit), tap);
    let mut streams = [
        stream(Some(control.try_clone()?.into()), usize::MAX, None),
        stream(child.stdout.take().map(Into::into), plan.limits.output, grants.tap),
        stream(child.stderr.take().map(Into::into), plan.limits.output, None),
    ];
    let mut buffer = vec![0; 1 << 16];
    let mut last_reads = LAST_READS;
    let mut stop = grants.stop;
    while !cancel.is_cancelled() && last_reads > 0 {
        if stop.take_if(|stop| stop.is_cancelled()).is_some() {
            control.shutdown(Shutdown::Write)?;
        }
        // Once the helper has hung up, only what the pipes already hold is left to read.
        let timeout = streams[0].0.is_none().then(Default::default);
        last_reads -= usize::from(timeout.is_some());
        let sources = streams.iter().filter_map(|(source, ..)| source.as_ref().map(AsFd::as_fd));
        let mut polled: Vec<_> = sources
            .chain([cancel.bell()])
            .chain(stop.map(Cancel::bell))
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        if retry_on_intr(|| poll(&mut polled, timeout.as_ref()))? == 0 {
            break;
        }
        let ready: Vec<_> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        for ((source, capture, tap), ready) in streams.iter_mut().filter(|(source, ..)| source.is_some()).zip(ready) {
            match source.as_mut().filter(|_| ready).map(|file| file.read(&mut buffer)).transpose()? {
                Some(0) => *source = None,
                Some(length) => {
                    tap.inspect(|tap| tap(&buffer[..length]));
                    capture.push(&buffer[..length]);
                }
                None => {}
            }
        }
    }
    Ok(streams.map(|(_, capture, _)| capture.finish()))
}

/// Sends one zero byte, with a descriptor if there is one.
pub fn send_descriptor(socket: &UnixStream, fd: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if fd.is_some() {
        ancillary.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
    }
    sendmsg(socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_descriptor(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    if recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    }))
}
