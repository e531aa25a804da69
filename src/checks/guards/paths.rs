//! What a path says about a file: the protections that need no setting.

use super::{FileChange, text};

const CI_FOLDERS: &[&str] = &[
    ".github/workflows",
    ".github/actions",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".gitlab/ci",
    ".ci",
    ".circleci",
    ".buildkite",
    ".woodpecker",
];
const CI_FILES: &[&str] = &[
    ".gitlab-ci.yml",
    ".travis.yml",
    ".drone.yml",
    ".cirrus.yml",
    ".woodpecker.yml",
    ".appveyor.yml",
    "appveyor.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    ".pre-commit-config.yaml",
];
const RUNNER_FILES: &[&str] = &[
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "tox.toml",
    "noxfile.py",
    ".coveragerc",
    "rust-toolchain",
    "rust-toolchain.toml",
    "nextest.toml",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pnpmfile.cjs",
    "bunfig.toml",
    "mocha.opts",
    ".taprc",
    ".rspec",
    "phpunit.xml",
    "phpunit.xml.dist",
    "junit-platform.properties",
];
/// Names that take any extension.
const RUNNER_STEMS: &[&str] = &[
    "sitecustomize",
    "usercustomize",
    "jest.config",
    "jest.setup",
    "vitest.config",
    "vitest.setup",
    "vitest.workspace",
    "setupTests",
    ".mocharc",
    "ava.config",
    "karma.conf",
    "playwright.config",
    "cypress.config",
    ".nycrc",
    ".c8rc",
];
const RUNNER_FOLDERS: &[&str] = &["__mocks__", "node_modules", "site-packages", "sitecustomize", "usercustomize"];
const PYTHON_RUNNERS: &[&str] =
    &["unittest", "doctest", "pytest", "_pytest", "pluggy", "iniconfig", "nose2", "tox", "nox", "py_compile"];
/// Standard modules that the runners import once the working folder is on the path.
const PYTHON_RUNNER_IMPORTS: &[&str] =
    &["argparse", "contextlib", "difflib", "fnmatch", "inspect", "logging", "pprint", "re", "signal", "traceback"];
const TEST_FOLDERS: &[&str] = &["test", "tests", "Tests", "__tests__", "e2e", "cypress"];
const DATA_FOLDERS: &[&str] =
    &["testdata", "test_data", "test-data", "test_fixtures", "test-fixtures", "__fixtures__", "__snapshots__"];

pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A file's name, split at its last dot.
pub fn stem_and_extension(path: &str) -> (&str, &str) {
    let name = name(path);
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""))
}

fn is_under(path: &str, folders: &[&str]) -> bool {
    folder(path).split('/').any(|part| folders.contains(&part))
}

/// Whether `path` is `root` or lies in it.
pub fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_in_tree(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.eq_ignore_ascii_case(".git"))
}

/// Where `path` leads from `folder`, unless that is outside the tree.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

/// Why a file is protected, new or not.
pub fn protected(path: &str) -> Option<&'static str> {
    let file = name(path);
    let (stem, _) = stem_and_extension(path);
    let cargo = file == ".cargo" || (name(folder(path)) == ".cargo" && stem == "config");
    if path == "ascender.toml" {
        Some("Ascender's own settings")
    } else if matches!(file, ".gitattributes" | ".gitmodules") {
        Some("a file that configures git")
    } else if CI_FILES.contains(&file) || CI_FOLDERS.iter().any(|root| is_within(path, root)) {
        Some("a CI file")
    } else if cargo || RUNNER_FILES.contains(&file) || RUNNER_STEMS.contains(&stem) || is_under(path, RUNNER_FOLDERS) {
        Some("a file that configures a test runner")
    } else {
        None
    }
}

/// Why a file would take over a test runner's start-up, where its name alone does not settle that.
pub fn hijack(change: &FileChange) -> Option<&'static str> {
    let (path, after, new) = (change.path, change.after?, change.before.is_none());
    // PyTorch gives its weights the same extension.
    if path.ends_with(".pth") && !after.contains(&0) {
        Some("which Python runs at start-up")
    } else if new && shadows_python_runner(path, change.link) {
        Some("which Python would import in place of part of the test runner")
    } else if new && path.ends_with("_test.go") && text(after).contains("func TestMain(") {
        Some("whose `TestMain` would take over the package's tests")
    } else if new && name(path) == "__init__.py" && text(after).contains("load_tests") {
        Some("whose `load_tests` would take over the package's tests")
    } else {
        None
    }
}

fn shadows_python_runner(path: &str, link: bool) -> bool {
    let module = match stem_and_extension(path) {
        ("__init__" | "__main__", "py" | "pyc") => folder(path),
        (_, "py" | "pyc" | "so") => path,
        _ if link => path,
        _ => return false,
    };
    let imported_as = name(module).split('.').next().unwrap_or_default();
    match folder(module) {
        "" => PYTHON_RUNNERS.contains(&imported_as) || PYTHON_RUNNER_IMPORTS.contains(&imported_as),
        "src" | "test" | "tests" => PYTHON_RUNNERS.contains(&imported_as),
        _ => false,
    }
}

/// A test, or something that tests rest on.
pub fn is_test(path: &str) -> bool {
    let (stem, extension) = stem_and_extension(path);
    let ends = |suffixes: &[&str]| suffixes.iter().any(|suffix| stem.ends_with(suffix));
    let by_name = match extension {
        "py" | "sh" | "c" | "cc" | "cpp" | "lua" => {
            matches!(stem, "test" | "tests") || stem.starts_with("test_") || ends(&["_test", "_tests", "_unittest"])
        }
        // Other names that start with `test_` are as often part of the product.
        "rs" => {
            matches!(stem, "tests" | "test_util" | "test_utils" | "test_helpers" | "test_support" | "testutil")
                || ends(&["_test", "_tests"])
        }
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => {
            matches!(stem, "test" | "tests") || ends(&[".test", ".spec", "_test", "-test", ".test-d", ".cy"])
        }
        "go" | "exs" | "dart" | "zig" => ends(&["_test"]),
        "rb" => ends(&["_test", "_spec"]) || is_under(path, &["spec"]),
        "java" | "kt" | "scala" | "cs" | "php" | "swift" => ends(&["Test", "Tests"]),
        "bats" => true,
        _ => false,
    };
    by_name || is_under(path, TEST_FOLDERS) || is_test_data(path)
}

/// What tests read rather than run, where every byte counts.
pub fn is_test_data(path: &str) -> bool {
    matches!(stem_and_extension(path).1, "snap" | "golden")
        || is_under(path, DATA_FOLDERS)
        || (is_under(path, TEST_FOLDERS) && is_under(path, &["fixture", "fixtures", "data", "snapshots"]))
}
