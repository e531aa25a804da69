//! A slot is not at the product's path, so what tools have written down about that path must follow it there and back.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ascender_actors::model::{Code, Fault, Result};

use crate::sandbox::files::{children, write_like};
use crate::sandbox::toolchains::site_packages;

const LARGEST_REPAIRED: u64 = 64 << 20;

/// Replaces folders' paths, the longest first.
pub struct Rewrite(Vec<(PathBuf, PathBuf)>);

impl Rewrite {
    pub fn new(pairs: impl IntoIterator<Item = (PathBuf, PathBuf)>) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
        Self(pairs)
    }

    pub fn reversed(&self) -> Self {
        Self::new(self.0.iter().map(|(from, to)| (to.clone(), from.clone())))
    }

    pub fn apply(&self, text: &[u8]) -> Vec<u8> {
        let mut result = Vec::with_capacity(text.len());
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let is_here = |(from, _): &&(PathBuf, PathBuf)| {
                let after = text[at..].strip_prefix(from.as_os_str().as_bytes());
                after.is_some_and(|after| !after.first().is_some_and(is_in_name)) && can_start_path(&text[..at])
            };
            if let Some((from, to)) = (byte == b'/').then(|| self.0.iter().find(is_here)).flatten() {
                result.extend(to.as_os_str().as_bytes());
                at += from.as_os_str().len();
            } else {
                result.push(byte);
                at += 1;
            }
        }
        result
    }

    /// Copies a file or link with its paths replaced. Returns false, having done nothing, if it needs no repair.
    pub fn copy_repaired(&self, from: &Path, metadata: &Metadata, to: &Path) -> io::Result<bool> {
        let content = match metadata.is_file() && self.vouches_for_other_path(from) {
            true => Some(Vec::new()),
            false => self.repaired(from, metadata, to)?,
        };
        content.map_or(Ok(false), |content| write(&content, metadata, to).map(|()| true))
    }

    /// Whether this cache entry stands for code with another folder's path compiled in. Emptied, it is built again.
    fn vouches_for_other_path(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if let Some((module, _)) = name.strip_suffix(".pyc").and_then(|name| name.split_once('.')) {
            return is_finder(&format!("{module}.py"));
        }
        let is_elsewhere = |path: &Path| {
            let is_dependency = path.iter().any(|part| part == "registry" || part == "checkouts");
            path.is_absolute() && !is_dependency && !self.0.iter().any(|(_, here)| path.starts_with(here))
        };
        rustc_dependencies(file, &name).is_some_and(|listing| {
            let mut variables =
                listing.lines().filter_map(|line| line.strip_prefix("# env-dep:CARGO_")?.split_once('='));
            variables.any(|(_, value)| is_elsewhere(Path::new(value)))
        })
    }

    pub fn repair_in_place(&self, path: &Path) -> io::Result<()> {
        let metadata = path.symlink_metadata()?;
        let Some(content) = self.repaired(path, &metadata, path)? else { return Ok(()) };
        fs::remove_file(path)?;
        write(&content, &metadata, path)
    }

    fn repaired(&self, source: &Path, metadata: &Metadata, in_slot: &Path) -> io::Result<Option<Vec<u8>>> {
        let old = if metadata.is_symlink() {
            fs::read_link(source)?.into_os_string().into_encoded_bytes()
        } else if metadata.len() <= LARGEST_REPAIRED && records_paths(source, in_slot) {
            fs::read(source)?
        } else {
            return Ok(None);
        };
        Ok((!old.contains(&0)).then(|| self.apply(&old)).filter(|new| *new != old))
    }
}

fn write(content: &[u8], model: &Metadata, path: &Path) -> io::Result<()> {
    if model.is_symlink() { symlink(OsStr::from_bytes(content), path) } else { write_like(model, path, content) }
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii()
}

/// Not in the middle of another path. A compiler's option, as in `-I/path`, may come before it.
fn can_start_path(before: &[u8]) -> bool {
    let word = before.rsplit(|byte| !is_in_name(byte)).next().unwrap_or_default();
    word.is_empty() || word.starts_with(b"-") && !before[..before.len() - word.len()].ends_with(b"/")
}

/// Whether a tool writes absolute paths in such a file. The product's own sources stay as they are.
fn records_paths(source: &Path, in_slot: &Path) -> bool {
    let name = in_slot.file_name().unwrap_or_default().to_string_lossy();
    let beside = |sibling: &str| [source, in_slot].iter().any(|path| path.with_file_name(sibling).exists());
    let is_in = |folder: &str| in_slot.parent().is_some_and(|parent| parent.ends_with(folder));
    [".pth", ".egg-link", ".ninja"].iter().any(|ending| name.ends_with(ending))
        || ["pyvenv.cfg", "direct_url.json", "CMakeCache.txt", "compile_commands.json"].contains(&&*name)
        || is_finder(&name)
        || is_in("bin") && (beside("../pyvenv.cfg") || beside("../conda-meta") || is_in(".local/bin"))
        || is_in("node_modules/.bin")
        || in_slot.iter().any(|part| part == "CMakeFiles")
        || (name == "Makefile" || name.ends_with(".cmake")) && beside("CMakeFiles")
}

/// For Cargo's `.fingerprint/PACKAGE-HASH/dep-KIND-NAME`, what rustc wrote in `deps/NAME-HASH.d`. Only that tells of
/// an `env!("CARGO_MANIFEST_DIR")`, for which Cargo does not rebuild when a package moves.
fn rustc_dependencies(fingerprint: &Path, name: &str) -> Option<String> {
    let unit = fingerprint.parent().filter(|_| name.starts_with("dep-"))?;
    let deps = unit.parent().filter(|folder| folder.ends_with(".fingerprint"))?.with_file_name("deps");
    let hash = unit.file_name()?.to_str()?.rsplit('-').next()?;
    // Both the kind and the name may hold dashes.
    let mut listings =
        name.match_indices('-').map(|(at, _)| deps.join(format!("{}-{hash}.d", name[at + 1..].replace('-', "_"))));
    let is_small_file =
        |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_REPAIRED);
    fs::read_to_string(listings.find(is_small_file)?).ok()
}

fn is_finder(name: &str) -> bool {
    name.starts_with('_') && name.contains("editable") && name.ends_with(".py")
}

/// The product's folders that the Pythons under `prefixes` import from. Those installations are read-only and cannot be
/// repaired, but `PYTHONPATH` comes before them. Without it an import would fail: the user's tree is never readable.
pub fn editable_folders(prefixes: &[PathBuf], product: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for file in prefixes.iter().flat_map(|prefix| site_packages(prefix)).flat_map(|folder| children(&folder)) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let read = || fs::read_to_string(&file).unwrap_or_default();
        if name.ends_with(".pth") || name.ends_with(".egg-link") {
            folders.extend(read().lines().map(PathBuf::from).filter(|path| path.starts_with(product)));
        } else if is_finder(&name) {
            for (module, path) in mapping(&read()).filter(|(_, path)| path.starts_with(product)) {
                folders.push(import_root(module, path).filter(|root| root.starts_with(product)).ok_or_else(|| {
                    Fault::new(
                        Code::NoSandbox,
                        format!("{} imports `{module}` from your checkout, not from a candidate", file.display()),
                        "install the package in a virtual environment inside the repository, or unlock the first \
                         sandbox tier (`ascender doctor` says how)",
                    )
                })?);
            }
        }
    }
    folders.sort();
    folders.dedup();
    Ok(folders)
}

/// The modules and paths in a setuptools finder's `MAPPING = {'module': '/path', …}`.
fn mapping(finder: &str) -> impl Iterator<Item = (&str, &Path)> {
    let line = finder.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
    let mut quoted = line.split('\'').skip(1).step_by(2);
    std::iter::from_fn(move || Some((quoted.next()?, Path::new(quoted.next()?))))
}

/// The folder in which Python would find `module` at `path`; none if the install has renamed it.
fn import_root(module: &str, path: &Path) -> Option<PathBuf> {
    let tail: PathBuf = module.split('.').collect();
    path.ancestors().nth(tail.iter().count()).filter(|_| path.ends_with(&tail)).map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced_and_the_way_back_is_exact() {
        let rewrite = Rewrite::new([("/app".into(), "/slot/tree".into())]);
        let before = "#!/app/bin/python -I/app file:///app '/app' /apple /srv/app ./app /app-2";
        let after = "#!/slot/tree/bin/python -I/slot/tree file:///slot/tree '/slot/tree' /apple /srv/app ./app /app-2";
        assert_eq!(rewrite.apply(before.as_bytes()), after.as_bytes());
        assert_eq!(rewrite.reversed().apply(after.as_bytes()), before.as_bytes());
    }

    #[test]
    fn a_finder_gives_import_roots_unless_it_renames() {
        let finder = "import sys\nMAPPING: dict[str, str] = {'a.b': '/app/src/a/b', 'c': '/app/lib'}\n";
        let roots: Vec<_> = mapping(finder).map(|(module, path)| import_root(module, path)).collect();
        assert_eq!(roots, [Some("/app/src".into()), None]);
    }
}
