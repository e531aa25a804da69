//! A systemd user unit that keeps one product's owner running.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ascender_actors::model::{Code, Digest, Doing, Fault, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::files::{if_present, make_parent, user_folder, write_durably};

/// What the owner needs to find its tools and its own files. Keys go in the environment file.
const PASSED: [&str; 5] = ["PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "CARGO_HOME", "RUSTUP_HOME"];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Service {
    pub unit: String,
    pub file: PathBuf,
    /// Lines of NAME=value, for the executors' keys. It need not exist.
    pub environment: PathBuf,
    pub installed: bool,
}

impl Service {
    fn of(root: &Path) -> Result<Self> {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let unit =
            format!("ascender-{name}-{:.8}.service", Digest::of(root.as_os_str().as_encoded_bytes()).to_string());
        let own = user_folder("XDG_CONFIG_HOME", ".config")?;
        Ok(Self {
            file: own.with_file_name("systemd/user").join(&unit),
            environment: own.join("environment"),
            unit,
            installed: true,
        })
    }

    pub fn install(root: &Path, options: &[String]) -> Result<Self> {
        let (service, program) = (Self::of(root)?, env::current_exe().doing("find the installed program")?);
        if program.as_os_str().as_encoded_bytes().iter().any(|byte| b"\"'\\".contains(byte)) {
            let message =
                format!("systemd runs no program whose path has a quote or a backslash: {}", program.display());
            return Err(Fault::new(Code::Usage, message, "install Ascender in another folder"));
        }
        let words =
            ["-C".as_ref(), root.as_os_str(), "autonomous".as_ref()].into_iter().chain(options.iter().map(OsStr::new));
        let words = words.map(|word| quoted(word).map(|word| word.replace('$', "$$"))).collect::<Result<Vec<_>>>()?;
        let variable = |name: &str| {
            let mut pair = std::ffi::OsString::from(format!("{name}="));
            pair.push(env::var_os(name)?);
            Some(quoted(&pair).map(|pair| format!("Environment={pair}\n")))
        };
        let text = format!(
            "[Unit]\nDescription=Ascender in {}\n\n[Service]\nType=exec\nExecStart={} {}\n{}EnvironmentFile=-{}\n\
             # SIGTERM goes to the launcher alone, which stops the owner and exits 130.\nKillMode=mixed\nSuccessExitStatus=130\n\
             Restart=on-failure\nRestartSec=10\n# Bad settings and a damaged ledger need a person.\nRestartPreventExitStatus=2 4\n\n\
             [Install]\nWantedBy=default.target\n",
            plain(root.as_os_str())?.trim_end_matches('\\'),
            quoted(program.as_os_str())?,
            words.join(" "),
            PASSED.into_iter().filter_map(variable).collect::<Result<String>>()?,
            plain(service.environment.as_os_str())?,
        );
        make_parent(&service.file).doing("make the folder for the unit")?;
        write_durably(&service.file, text.as_bytes()).map(|()| service)
    }

    pub fn uninstall(root: &Path) -> Result<Self> {
        let service = Self::of(root)?;
        let enabled = service.file.with_file_name("default.target.wants").join(&service.unit);
        let removed = if_present(fs::remove_file(enabled)).and_then(|_| if_present(fs::remove_file(&service.file)));
        let missing =
            || Fault::new(Code::NotFound, "this repository has no service", "`ascender service install` writes one");
        removed.doing("remove the unit")?.map(|()| Self { installed: false, ..service }).ok_or_else(missing)
    }
}

/// On one line, and with no specifier.
fn plain(text: &OsStr) -> Result<String> {
    let unfit = || {
        Fault::new(Code::Usage, format!("{text:?} cannot stand in a systemd unit"), "use plain text with no line break")
    };
    text.to_str().filter(|text| !text.contains(char::is_control)).map(|text| text.replace('%', "%%")).ok_or_else(unfit)
}

fn quoted(word: &OsStr) -> Result<String> {
    plain(word).map(|word| format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")))
}
