//! Lends an agent CLI a copy of its login, and nothing else from its folder.
//!
//! A refresh token is good once, so one that is rotated in the copy must reach the user's file or they are signed out.
//! A keeper process copies it back as soon as it appears. The keeper outlives a killed owner; if the machine itself
//! went down, the next loan finds what was left and finishes the job.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use ascender_actors::model::{Digest, Doing, Result, to_json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::{acquired, lock_file, make_private_folder, write_durably};
use crate::runner::Runner;
use crate::sandbox::remove_tree;

/// The keeper's `argv[0]`.
const KEEPER: &str = "ascender-login-keeper";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Other secrets that a login file may hold. They are not lent.
const NOT_LENT: [&str; 2] = ["OPENAI_API_KEY", "mcpOAuth"];
const LARGEST_LOGIN: u64 = 1 << 20;
/// In a loan's folder: what the sandbox gets, and the record beside it.
const LENT: &str = "lent";
const TERMS: &str = "terms.json";

#[derive(Serialize, Deserialize)]
struct Terms {
    file: PathBuf,
    /// The lent part, as it last stood in both places.
    agreed: Value,
}

pub struct Loan {
    folder: PathBuf,
    file: PathBuf,
    keeper: Child,
    secrets: Vec<String>,
    _locks: (File, Option<File>),
}

impl Loan {
    /// Calls that might need a refresh take turns. Once the token is good for a whole call, they run side by side.
    pub fn take(file: &Path, call: Duration, runner: &Runner) -> Result<Self> {
        let loans = loans();
        make_private_folder(&loans)?;
        let turn = lock_file(&loans.join(format!("{}.lock", Digest::of(file.as_os_str().as_encoded_bytes()))))?;
        let turn = loop {
            recover()?;
            if read(file).is_none_or(|login| outlasts(&login, call)) {
                break None;
            }
            if acquired(turn.try_lock())? {
                break Some(turn);
            }
            runner.check_cancelled()?;
            thread::sleep(LOOK_EVERY);
        };
        let agreed = lent_part(read(file).unwrap_or_default());
        let secrets = tokens(&agreed).into_iter().map(|(_, token)| token).collect();
        let folder = tempfile::Builder::new().prefix("loan").tempdir_in(&loans).doing("lend a login")?.keep();
        let held = File::open(&folder).and_then(|held| held.lock().map(|()| held)).doing("lend a login")?;
        make_private_folder(&folder.join(LENT))?;
        if !agreed.is_null() {
            write_durably(&copy_in(&folder, file), agreed.to_string().as_bytes())?;
        }
        write_durably(&folder.join(TERMS), to_json(&Terms { file: file.into(), agreed }).as_bytes())?;

        // It gets both locks as its output streams, so they last as long as it does.
        let spawn = || {
            let mut keeper = Command::new("/proc/self/exe");
            keeper
                .arg0(KEEPER)
                .arg(&folder)
                .env_clear()
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(held.try_clone()?);
            keeper.stderr(turn.as_ref().unwrap_or(&held).try_clone()?).spawn()
        };
        Ok(Self {
            keeper: spawn().doing("start the login's keeper")?,
            folder,
            file: file.into(),
            secrets,
            _locks: (held, turn),
        })
    }

    /// What the CLI is told is its own folder.
    pub fn folder(&self) -> PathBuf {
        self.folder.join(LENT)
    }

    /// Returns every token that the call could have seen.
    pub fn give_back(mut self) -> Result<Vec<String>> {
        self.dismiss_keeper();
        let latest = tokens(&read(&copy_in(&self.folder, &self.file)).unwrap_or_default());
        close(&self.folder)?;
        Ok(self.secrets.drain(..).chain(latest.into_iter().map(|(_, token)| token)).collect())
    }

    fn dismiss_keeper(&mut self) {
        _ = self.keeper.stdin.take().map(|mut stdin| stdin.write_all(b"."));
        _ = self.keeper.wait();
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.dismiss_keeper();
        _ = close(&self.folder);
    }
}

/// Never returns if this process is a keeper.
pub fn enter() {
    let mut arguments = env::args_os();
    let (true, Some(folder)) = (arguments.next().is_some_and(|name| name == KEEPER), arguments.next()) else { return };
    let (folder, (tell, told)) = (PathBuf::from(folder), std::sync::mpsc::channel());
    thread::spawn(move || tell.send(io::stdin().read_exact(&mut [0]).is_ok()));
    let dismissed = loop {
        match told.recv_timeout(LOOK_EVERY) {
            Ok(dismissed) => break dismissed,
            Err(_) => _ = copy_back(&folder),
        }
    };
    if !dismissed {
        // The owner is dead, and its sandbox is about to be.
        _ = copy_back(&folder);
        thread::sleep(LOOK_EVERY * 5);
        _ = close(&folder);
    }
    process::exit(0)
}

/// Closes the loans that nobody holds any more.
pub fn recover() -> Result<()> {
    for folder in fs::read_dir(loans()).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let held = File::open(&folder).ok().filter(|_| folder.join(TERMS).exists());
        if held.as_ref().map_or(Ok(false), |held| acquired(held.try_lock()))? {
            close(&folder)?;
        }
    }
    Ok(())
}

/// Shared by every repository of this user's, since the login is.
fn loans() -> PathBuf {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    state.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".local/state")).join("ascender/logins")
}

fn copy_in(folder: &Path, file: &Path) -> PathBuf {
    folder.join(LENT).join(file.file_name().unwrap_or_default())
}

fn close(folder: &Path) -> Result<()> {
    copy_back(folder)?;
    crate::files::if_present(remove_tree(folder)).map(drop).doing("remove a lent login")
}

fn copy_back(folder: &Path) -> Result<()> {
    let Some(Terms { file, agreed }) =
        fs::read(folder.join(TERMS)).ok().and_then(|it| serde_json::from_slice(&it).ok())
    else {
        return Ok(());
    };
    let Some(copy) = read_with(&copy_in(folder, &file), OFlags::NOFOLLOW).map(lent_part).filter(|copy| *copy != agreed)
    else {
        return Ok(());
    };
    // A refresh that was refused blanks the copy, and the user may have signed in afresh meanwhile. Their file wins both times.
    let kept = tokens(&copy);
    let whole = tokens(&agreed).iter().all(|(name, _)| kept.iter().any(|(other, _)| other == name));
    let same_account = copy.pointer("/tokens/account_id") == agreed.pointer("/tokens/account_id");
    let theirs = read(&file).filter(|theirs| lent_part(theirs.clone()) == agreed && whole && same_account);
    let (Some(Value::Object(mut theirs)), Value::Object(rotated)) = (theirs, copy.clone()) else { return Ok(()) };
    theirs.extend(rotated);
    write_durably(&file.canonicalize().unwrap_or(file.clone()), format!("{:#}\n", Value::Object(theirs)).as_bytes())?;
    write_durably(&folder.join(TERMS), to_json(&Terms { file, agreed: copy }).as_bytes())
}

pub fn read(file: &Path) -> Option<Value> {
    read_with(file, OFlags::empty())
}

/// The copy is in the agent's hands, and may have become a link or a pipe.
fn read_with(file: &Path, flags: OFlags) -> Option<Value> {
    let file = File::from(rustix::fs::open(file, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?);
    serde_json::from_reader::<_, Map<_, _>>(io::BufReader::new(file.take(LARGEST_LOGIN))).ok().map(Value::Object)
}

fn lent_part(mut login: Value) -> Value {
    login.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !NOT_LENT.contains(&name.as_str())));
    login
}

/// Each token that is not blank, with its name.
fn tokens(login: &Value) -> Vec<(String, String)> {
    let of_field = |(name, value): (&String, &Value)| match value.as_str() {
        Some(token) if name.to_lowercase().ends_with("token") && !token.is_empty() => {
            vec![(name.clone(), token.into())]
        }
        _ => tokens(value),
    };
    login.as_object().into_iter().flatten().flat_map(of_field).collect()
}

/// A JSON web token's claims, unverified.
pub fn claims(token: &Value) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.as_str()?.split('.').nth(1)?).ok()?).ok()
}

/// Whether the CLI will get through a call without a refresh. When in doubt, it will not.
fn outlasts(login: &Value, call: Duration) -> bool {
    time_to_refresh(login).is_some_and(|left| left > call)
}

/// Whether merely starting the CLI might spend the refresh token.
pub fn is_due(login: &Value) -> bool {
    !tokens(login).is_empty() && time_to_refresh(login) == Some(Duration::ZERO)
}

fn time_to_refresh(login: &Value) -> Option<Duration> {
    const EARLY: i64 = 10 * 60;
    const CODEX_REFRESHES_AFTER: i64 = 7 * 24 * 60 * 60;
    let claude = login["claudeAiOauth"]["expiresAt"].as_i64().map(|milliseconds| milliseconds / 1000);
    let refreshed = login["last_refresh"].as_str().and_then(|at| at.parse::<Timestamp>().ok());
    let codex = claims(&login["tokens"]["access_token"])
        .and_then(|claims| Some(claims["exp"].as_i64()?.min(refreshed?.as_second() + CODEX_REFRESHES_AFTER)));
    let left = claude.or(codex)?.saturating_sub(Timestamp::now().as_second() + EARLY);
    Some(Duration::from_secs(left.try_into().unwrap_or(0)))
}
