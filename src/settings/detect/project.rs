//! A bounded look at a project's files, and at the tools around it.

use std::{
    cell::OnceCell,
    collections::VecDeque,
    env,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

/// The most directory entries that the search for tests looks at, in all and in one folder.
const ENTRY_LIMIT: usize = 10_000;
const FOLDER_LIMIT: usize = 2_000;

const READ_LIMIT: u64 = 1 << 20;

/// Folders that hold someone else's tests, or copies.
const FOREIGN: [&str; 9] =
    ["node_modules", "target", "vendor", "third_party", "build", "dist", "site-packages", "fixtures", "examples"];

pub struct Project {
    pub root: PathBuf,
    pub path: Vec<PathBuf>,
    pub virtual_env: Option<PathBuf>,
    test_files: OnceCell<Vec<String>>,
}

impl Project {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            path: env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default(),
            virtual_env: env::var_os("VIRTUAL_ENV").filter(|folder| !folder.is_empty()).map(PathBuf::from),
            test_files: OnceCell::new(),
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        // Opening a pipe would block.
        let path = Some(self.root.join(path)).filter(|path| path.is_file())?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(READ_LIMIT).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// The folder on PATH that holds a program.
    pub fn folder_of(&self, program: &str) -> Option<&Path> {
        self.path.iter().map(PathBuf::as_path).find(|folder| folder.join(program).is_file())
    }

    /// Files with `test` in their names. Folders named so are searched first, then the shallowest.
    pub fn test_files(&self) -> &[String] {
        self.test_files.get_or_init(|| {
            let mut found = Vec::new();
            let mut folders = VecDeque::from([String::new()]);
            let mut budget = ENTRY_LIMIT;
            while let Some(folder) = folders.pop_front().filter(|_| budget > 0) {
                let entries = fs::read_dir(self.root.join(&folder)).into_iter().flatten().flatten();
                let mut entries: Vec<_> = entries.take(budget.min(FOLDER_LIMIT)).collect();
                budget -= entries.len();
                entries.sort_by_key(fs::DirEntry::file_name);
                for entry in entries {
                    let Ok(name) = entry.file_name().into_string() else { continue };
                    let path = format!("{folder}{name}");
                    if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        found.extend(name.contains("test").then_some(path));
                    } else if name.starts_with('.')
                        || FOREIGN.contains(&&*name)
                        || entry.path().join("pyvenv.cfg").exists()
                    {
                        continue;
                    } else if path.contains("test") {
                        folders.push_front(path + "/");
                    } else {
                        folders.push_back(path + "/");
                    }
                }
            }
            found
        })
    }
}
