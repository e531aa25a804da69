//! `notify.run`. What it is told goes by stdin and variables, and is never part of its command line.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ascender_actors::model::text::{last_lines, printable};
use ascender_actors::model::to_json;
use ascender_actors::ports::Notice;
use wait_timeout::ChildExt;

use crate::settings::Notifying;

/// Its complaint completes "the command …".
pub fn run(settings: &Notifying, root: &Path, notice: &Notice, is_cancelled: impl Fn() -> bool) -> Result<(), String> {
    let Some((program, args)) =
        settings.run.as_ref().and_then(|run| run.argv().split_first().map(|(it, rest)| (it.clone(), rest.to_vec())))
    else {
        return Ok(());
    };
    let (event, subject, message) = match notice {
        Notice::ChangeAccepted { change } => (
            "change_accepted",
            change.id.to_string(),
            format!("{} is accepted: {} ({})", change.id, change.subject, change.grounds()),
        ),
        Notice::DecisionNeeded { need } => {
            ("decision_needed", need.subject.clone(), format!("{}; {}", need.message, need.cure))
        }
    };
    let attempt = || -> io::Result<Result<(), String>> {
        let (mut input, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(to_json(notice).as_bytes()).and_then(|()| input.rewind())?;
        // It ends the group when its stdin closes: below, or at once if Ascender is killed.
        let mut keeper = Command::new("sh")
            .args(["-c", "read _; kill -9 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let mut command = Command::new(program);
        command.args(args).current_dir(root).process_group(keeper.id() as i32);
        command.envs([
            ("ASCENDER_EVENT", event),
            ("ASCENDER_SUBJECT", &printable(&subject)),
            ("ASCENDER_MESSAGE", &printable(&message)),
        ]);
        let (spawned, start) =
            (command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?).spawn(), Instant::now());
        let mut child = spawned.inspect_err(|_| _ = keeper.wait())?;
        let status = loop {
            match child.wait_timeout(Duration::from_millis(100))? {
                None if start.elapsed() < settings.timeout && !is_cancelled() => {}
                status => break status,
            }
        };
        keeper.wait().and(child.kill()).and(child.wait())?;
        let mut said = Vec::new();
        errors.rewind().and_then(|()| errors.take(4_096).read_to_end(&mut said))?;
        Ok(match status {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(format!("failed ({status}): {}", last_lines(&String::from_utf8_lossy(&said), 1))),
            None => Err(format!("did not finish within {}", humantime::format_duration(settings.timeout))),
        })
    };
    attempt().unwrap_or_else(|error| Err(format!("could not be run: {error}")))
}
