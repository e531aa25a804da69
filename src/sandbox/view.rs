//! What a command sees of the host: paths and variables. Each tier enforces the same view in its own way.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use ascender_actors::model::{Code, Fault, Result};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::files::children;
use super::toolchains::{self, CARGO_HOME, CREDENTIALS, OFFLINE, REGISTRY_FILES, SELECTORS, path_in, site_packages};
use super::{Grants, Policy, Reach};

const SYSTEM: [&str; 12] = [
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/snap",
    "/sys/devices/system",
    "/var/lib/ca-certificates",
];

/// Every sandbox has its own, so the host's are never shown whole.
const REPLACED: [&str; 5] = ["/tmp", "/var/tmp", "/dev", "/proc", "/run"];

const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// A folder of which not even the names may show.
    Private,
    /// A file or folder whose content must not show.
    Secret,
    /// Readable as by any user.
    System,
    /// Readable as by the owner.
    Read,
    Write,
}

impl Access {
    pub fn is_visible(self) -> bool {
        !matches!(self, Self::Private | Self::Secret)
    }
}

#[derive(Clone, Default)]
pub struct View {
    /// By real path. The nearest entry at or above a path decides; with none, the path is out of sight.
    pub access: BTreeMap<PathBuf, Access>,
    /// The links on the way to those paths, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub env: BTreeMap<String, String>,
    /// Cargo's home, which is out of sight but for some children, and the settings to show there.
    pub cargo: Option<(PathBuf, String)>,
    /// The installations found: folders with a `bin` and a `lib`.
    pub prefixes: Vec<PathBuf>,
}

pub fn access_at(access: &BTreeMap<PathBuf, Access>, path: &Path) -> Access {
    path.ancestors().find_map(|above| access.get(above)).copied().unwrap_or(Access::Private)
}

impl View {
    pub fn survey(policy: &Policy, reach: Reach) -> Result<Self> {
        let mut survey = Survey::new(Self::default(), policy, reach);
        survey.system();
        survey.toolchains();
        survey.search_path();
        for folder in children(&policy.product) {
            survey.base_interpreter(&folder);
        }
        match reach {
            Reach::Sealed => OFFLINE.iter().for_each(|(name, value)| survey.set(name, value)),
            Reach::Setup => survey.registries(),
        }
        survey.owners_additions()?;
        Ok(survey.view)
    }

    /// Adds the paths that one command is granted.
    pub fn widen<'a>(view: Cow<'a, Self>, policy: &Policy, grants: &Grants) -> Result<Cow<'a, Self>> {
        if grants.read.is_empty() && grants.write.is_empty() {
            return Ok(view);
        }
        let mut survey = Survey::new(view.into_owned(), policy, Reach::Sealed);
        for (paths, access) in [(&grants.read, Access::Read), (&grants.write, Access::Write)] {
            for path in paths {
                survey.add(path, access).map_err(|(why, _)| {
                    let message = format!("a command needs {}, {why}", path.display());
                    Fault::new(Code::Usage, message, "keep it in a folder of its own, outside the repository")
                })?;
            }
        }
        Ok(Cow::Owned(survey.view))
    }

    /// Hides what only root may read among the system's settings, for a command that keeps root's user id.
    pub fn hide_roots_secrets(&mut self) {
        let mut walk = ["/etc", "/usr/local/etc"].map(|folder| WalkDir::new(folder).into_iter());
        for walk in &mut walk {
            while let Some(entry) = walk.next() {
                let Ok(entry) = entry else { continue };
                let needed = if entry.file_type().is_dir() { 0o005 } else { 0o004 };
                if !entry.path_is_symlink() && entry.metadata().is_ok_and(|found| found.mode() & needed != needed) {
                    if needed == 0o005 {
                        walk.skip_current_dir();
                    }
                    self.hide(entry.path(), Access::Secret);
                }
            }
        }
    }

    fn hide(&mut self, path: &Path, how: Access) {
        if path.to_str().is_some() && access_at(&self.access, path).is_visible() {
            self.access.insert(path.into(), how);
        }
    }
}

struct Survey<'a> {
    view: View,
    policy: &'a Policy,
    home: Option<PathBuf>,
    reach: Reach,
}

impl<'a> Survey<'a> {
    fn new(view: View, policy: &'a Policy, reach: Reach) -> Self {
        Self { view, policy, home: path_in("HOME").and_then(|home| home.canonicalize().ok()), reach }
    }

    fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.view.env.insert(name.into(), value.as_ref().to_string_lossy().into_owned());
    }

    fn pass(&mut self, name: &str) {
        if let Ok(value) = env::var(name) {
            self.set(name, value);
        }
    }

    fn private(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.policy.product, &self.policy.scratch].into_iter().chain(&self.policy.private)
    }

    fn is_private(&self, real: &Path) -> bool {
        self.private().any(|private| real.starts_with(private))
    }

    /// Whether showing this folder would show far more than a toolchain.
    fn is_too_wide(&self, real: &Path) -> bool {
        let shared =
            self.home.iter().flat_map(|home| [".local/share", ".config", ".cache"].map(|name| home.join(name)));
        shared.chain(REPLACED.map(PathBuf::from)).chain(self.private().cloned()).any(|path| path.starts_with(real))
    }

    /// Resolves a path, and notes the links on the way.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), Vec::new());
        while let Some(first) = rest.components().next() {
            let mut after: PathBuf = rest.components().skip(1).collect();
            if first == Component::ParentDir {
                real.pop();
            } else if first != Component::CurDir {
                real.push(first);
                if real.symlink_metadata().ok()?.is_symlink() {
                    let target = fs::read_link(&real).ok().filter(|_| links.len() < MOST_LINKS)?;
                    after = target.join(after);
                    links.push((real.to_str()?.into(), target.to_str()?.into()));
                    real.pop();
                }
            }
            rest = after;
        }
        links.retain(|(link, _): &(PathBuf, PathBuf)| !self.is_private(link));
        self.view.links.extend(links);
        real.to_str().is_some().then_some(real)
    }

    fn grant(&mut self, real: &Path, access: Access) {
        if access == Access::Write || !access_at(&self.view.access, real).is_visible() {
            self.view.access.insert(real.into(), access);
        }
    }

    /// Shows a path that was detected, unless that would show too much. Returns its real path if it is visible.
    fn show(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let real = self.resolve(path).filter(|real| !self.is_private(real))?;
        if !self.is_too_wide(&real) {
            self.grant(&real, access);
        }
        access_at(&self.view.access, &real).is_visible().then_some(real)
    }

    fn system(&mut self) {
        for folder in SYSTEM {
            if let Some(real) = self.resolve(Path::new(folder)).filter(|real| !self.is_private(real)) {
                self.grant(&real, Access::System);
            }
        }
        self.hide_private();
        if let Some(home) = self.home.as_ref().filter(|home| !self.view.access.contains_key(*home)) {
            self.view.hide(home, Access::Private);
        }
        self.set("LANG", "C.UTF-8");
        self.set("USER", "sandbox");
        // uv links from its cache by default, and HOME is another mount than the tree.
        self.set("UV_LINK_MODE", "copy");
    }

    fn hide_private(&mut self) {
        for path in self.private().filter(|path| path.exists()).cloned().collect::<Vec<_>>() {
            self.view.hide(&path, Access::Private);
        }
    }

    fn toolchains(&mut self) {
        SELECTORS.iter().for_each(|name| self.pass(name));
        for (toolchain, folder) in toolchains::detect() {
            let Some(real) = self.resolve(&folder) else { continue };
            self.set(toolchain.variable, &folder);
            if self.is_private(&real) {
                continue;
            }
            if toolchain.variable == CARGO_HOME && !self.is_too_wide(&real) {
                self.view.hide(&real, Access::Private);
                self.view.cargo = Some((real.clone(), toolchains::cargo_settings(&real)));
            }
            for cache in toolchain.caches.iter().map(|cache| real.join(cache)) {
                let writable = self.reach == Reach::Setup && fs::create_dir_all(&cache).is_ok();
                self.show(&cache, if writable { Access::Write } else { Access::Read });
            }
            for part in toolchain.parts {
                self.show(&real.join(part), Access::Read);
            }
            self.note_prefix(&real);
            children(&real.join("versions")).for_each(|version| self.note_prefix(&version));
        }
    }

    fn note_prefix(&mut self, real: &Path) {
        if self.view.prefixes.iter().any(|known| known == real) {
            return;
        }
        self.view.prefixes.push(real.into());
        if self.reach == Reach::Sealed {
            for path in CREDENTIALS.iter().map(|name| real.join(name)) {
                if path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
                    self.view.hide(&path, Access::Secret);
                }
            }
        }
        self.base_interpreter(real);
    }

    /// If `folder` is a virtual environment, shows the Python that it was made from.
    fn base_interpreter(&mut self, folder: &Path) {
        let Ok(settings) = fs::read_to_string(folder.join("pyvenv.cfg")) else { return };
        let home = settings.lines().find_map(|line| line.strip_prefix("home")?.trim_start().strip_prefix('='));
        // A cloned repository can hold such a file too, so what it names must really be a Python.
        let is_python = |bin: &Path| bin.parent().is_some_and(|prefix| site_packages(prefix).next().is_some());
        let interpreter = self.resolve(&folder.join("bin/python"));
        let named = home.map(|home| Path::new(home.trim())).filter(|home| home.is_absolute());
        for bin in named.into_iter().chain(interpreter.as_deref().and_then(Path::parent)) {
            if bin.ends_with("bin") && is_python(bin) {
                self.programs(bin);
            }
        }
    }

    /// Shows a folder of programs, and the installation that it belongs to.
    fn programs(&mut self, folder: &Path) -> Option<PathBuf> {
        let real = self.show(folder, Access::Read)?;
        let prefix = real.parent().filter(|prefix| real.ends_with("bin") && Some(*prefix) != self.home.as_deref());
        if let Some(prefix) = prefix {
            let signs = ["pyvenv.cfg", "conda-meta", "pkg/tool", "include/node", "lib/modules"];
            let is_whole = signs.iter().any(|sign| prefix.join(sign).exists());
            let parts: &[&str] = if is_whole { &[""] } else { &["lib", "lib64", "libexec", "include"] };
            for part in parts {
                self.show(&prefix.join(part), Access::Read);
            }
            self.note_prefix(prefix);
        }
        Some(real)
    }

    fn search_path(&mut self) {
        let host = env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into());
        let mut kept = Vec::new();
        for entry in host.split(':').filter(|entry| !entry.is_empty() && !is_windows_drive(entry)) {
            let folder = Path::new(entry);
            let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
            if folder.is_relative() || real.starts_with(&self.policy.product) {
                if let Some(environment) = real.parent().filter(|_| folder.is_absolute()) {
                    self.base_interpreter(environment);
                }
                kept.push(if folder.is_relative() { entry.into() } else { real.to_string_lossy().into_owned() });
            } else if let Some(real) = self.programs(folder) {
                kept.push(entry.into());
                if access_at(&self.view.access, &real) != Access::System {
                    self.linked_programs(&real);
                }
            }
        }
        self.set("PATH", kept.join(":"));
    }

    fn linked_programs(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let link = link.path();
            let is_program = link.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
            let Some(real) = is_program.then(|| self.resolve(&link)).flatten() else { continue };
            if access_at(&self.view.access, &real).is_visible() {
                continue;
            }
            if let Some(packages) = real.ancestors().filter(|above| above.ends_with("node_modules")).last() {
                self.show(packages, Access::Read);
            } else if let Some(bin) = real.parent().filter(|parent| parent.ends_with("bin")) {
                self.programs(bin);
            } else {
                self.show(&real, Access::Read);
            }
        }
    }

    fn registries(&mut self) {
        self.show(Path::new("/etc/resolv.conf"), Access::System);
        for (variable, file) in REGISTRY_FILES.iter().rev() {
            if let Some(real) = self.home.clone().and_then(|home| self.show(&home.join(file), Access::Read)) {
                self.set(variable, real);
            }
        }
        if let Some((cargo, _)) = self.view.cargo.clone() {
            self.show(&cargo.join("credentials.toml"), Access::Read);
        }
        let variables = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        for (name, value) in variables.filter(|(name, _)| toolchains::is_registry_variable(name)) {
            if Path::new(&value).is_absolute() {
                self.show(Path::new(&value), Access::Read);
            }
            self.view.env.retain(|known, _| !known.eq_ignore_ascii_case(&name) || env::var_os(known).is_some());
            self.set(&name, value);
        }
    }

    fn owners_additions(&mut self) -> Result<()> {
        let policy = self.policy;
        for path in &policy.read {
            self.add(path, Access::Read).map_err(|(why, hint)| {
                Fault::new(Code::InvalidSettings, format!("`sandbox.read` names {}, {why}", path.display()), hint)
            })?;
        }
        policy.env.iter().for_each(|name| self.pass(name));
        Ok(())
    }

    /// Shows a path that was asked for by name. A refusal gives the reason and the cure.
    fn add(&mut self, path: &Path, access: Access) -> Result<(), (&'static str, &'static str)> {
        const NARROW: &str = "name the folders in it that are needed";
        let real = self
            .resolve(&self.policy.product.join(path))
            .ok_or(("which does not exist", "create it, or take it out of the setting"))?;
        if self.is_private(&real) {
            return Err(("which is part of the repository", "move it outside, and leave a link to it"));
        }
        if REPLACED.iter().any(|replaced| Path::new(replaced).starts_with(&real)) {
            return Err(("where a sandbox has its own files", NARROW));
        }
        if access == Access::Write && self.is_too_wide(&real) {
            return Err(("which holds too much to be writable", NARROW));
        }
        self.grant(&real, access);
        self.hide_private();
        if let Some((cargo, _)) = self.view.cargo.clone() {
            self.view.hide(&cargo, Access::Private);
        }
        Ok(())
    }
}

/// WSL puts dozens of Windows folders on PATH. They are slow to read, and their programs cannot run in a sandbox.
fn is_windows_drive(entry: &str) -> bool {
    entry.strip_prefix("/mnt/").is_some_and(|rest| rest.find('/') == Some(1))
}
