//! Where toolchains live outside the system's folders, and what package managers need to reach their registries.

use std::env;
use std::path::{Path, PathBuf};

use super::files::children;

pub struct Toolchain {
    pub name: &'static str,
    /// Names its folder, on the host and in the sandbox.
    pub variable: &'static str,
    /// Where else it may be. A leading `$NAME` is that variable; the rest are in the home folder.
    usual: &'static [&'static str],
    /// What a command may read, relative to its folder.
    pub parts: &'static [&'static str],
    /// What set-up may write, too.
    pub caches: &'static [&'static str],
}

const WHOLE: &[&str] = &[""];

const fn whole(name: &'static str, variable: &'static str, usual: &'static [&'static str]) -> Toolchain {
    Toolchain { name, variable, usual, parts: WHOLE, caches: &[] }
}

pub const CARGO_HOME: &str = "CARGO_HOME";
const USER_PACKAGES: &str = "PYTHONUSERBASE";

static KNOWN: [Toolchain; 13] = [
    whole("rustup", "RUSTUP_HOME", &[".rustup"]),
    Toolchain { parts: &["bin"], caches: &["registry", "git"], ..whole("cargo", CARGO_HOME, &[".cargo"]) },
    whole("pyenv", "PYENV_ROOT", &[".pyenv"]),
    Toolchain {
        caches: WHOLE,
        ..whole("uv", "UV_PYTHON_INSTALL_DIR", &["$XDG_DATA_HOME/uv/python", ".local/share/uv/python"])
    },
    Toolchain { parts: &["bin", "lib"], ..whole("pip --user", USER_PACKAGES, &[".local"]) },
    whole("virtual environment", "VIRTUAL_ENV", &[]),
    whole("conda", "CONDA_ROOT", &["$CONDA_EXE/../..", "miniforge3", "miniconda3", "anaconda3", "mambaforge"]),
    whole("mamba", "MAMBA_ROOT_PREFIX", &["micromamba", ".local/share/mamba"]),
    whole("conda environment", "CONDA_PREFIX", &[]),
    whole("nvm", "NVM_DIR", &[".nvm", ".config/nvm"]),
    whole("go", "GOROOT", &[]),
    Toolchain { caches: WHOLE, ..whole("go modules", "GOMODCACHE", &["$GOPATH/pkg/mod", "go/pkg/mod"]) },
    whole("java", "JAVA_HOME", &[]),
];

/// Files in a toolchain's folder that can hold a registry's credentials.
pub const CREDENTIALS: [&str; 8] =
    [".condarc", "condarc", "condarc.d", ".mambarc", ".npmrc", "etc/npmrc", ".pypirc", "pip.conf"];

/// The host's variables that choose among installed versions.
pub const SELECTORS: [&str; 6] =
    ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "UV_PYTHON", "CONDA_DEFAULT_ENV", "GOFLAGS", "GOTOOLCHAIN"];

/// Makes package managers use what is installed, where they would otherwise wait on a network that is not there.
pub const OFFLINE: [(&str, &str); 8] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("RUSTUP_AUTO_INSTALL", "0"),
    ("GOPROXY", "off"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_offline", "true"),
    ("npm_config_update_notifier", "false"),
];

/// Registry settings in the home folder, and the variable that shows each to set-up, whose HOME is another.
pub const REGISTRY_FILES: [(&str, &str); 7] = [
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("PIP_CONFIG_FILE", ".pip/pip.conf"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
    ("CONDARC", ".condarc"),
    ("GOENV", ".config/go/env"),
    ("NETRC", ".netrc"),
];

/// Whether set-up needs the host's variable `name` to reach a registry.
pub fn is_registry_variable(name: &str) -> bool {
    const PREFIXES: [&str; 11] = [
        "PIP_",
        "UV_",
        "NPM_CONFIG_",
        "YARN_",
        "COREPACK_",
        "CARGO_REGISTRIES_",
        "CARGO_HTTP_",
        "CARGO_NET_",
        "SSL_CERT_",
        "CONDA_SSL_",
        "GONO",
    ];
    const SUFFIXES: [&str; 4] = ["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_CAINFO"];
    const NAMES: [&str; 5] = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GOINSECURE", "NPM_TOKEN"];
    // The host's caches and install targets are read-only inside; left unset, they fall in the sandbox's HOME.
    const PLACES: [&str; 3] = ["CACHE", "PREFIX", "PROJECT_ENVIRONMENT"];
    let name = name.to_ascii_uppercase();
    let wanted = PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || NAMES.contains(&name.as_str())
        || REGISTRY_FILES.iter().any(|(variable, _)| name == *variable);
    wanted && !name.starts_with("GIT_") && !PLACES.iter().any(|place| name.contains(place))
}

/// The toolchains that a sandbox would show, each with its folder.
pub fn toolchains() -> Vec<(&'static str, PathBuf)> {
    detect().map(|(toolchain, folder)| (toolchain.name, folder)).collect()
}

/// The folders in which `cargo` or `go` keeps what it has fetched.
pub fn package_caches(tool: &str) -> Vec<PathBuf> {
    let found = detect().filter(|(toolchain, _)| toolchain.name.split(' ').next() == Some(tool));
    found.flat_map(|(toolchain, folder)| toolchain.caches.iter().map(move |cache| folder.join(cache))).collect()
}

pub fn detect() -> impl Iterator<Item = (&'static Toolchain, PathBuf)> {
    KNOWN.iter().filter_map(|toolchain| {
        let mut folders = path_in(toolchain.variable).into_iter().chain(toolchain.usual.iter().filter_map(expand));
        let is_there = |folder: &PathBuf| match toolchain.variable {
            USER_PACKAGES => site_packages(folder).next().is_some(),
            _ => folder.is_dir(),
        };
        Some((toolchain, folders.find(is_there)?))
    })
}

fn expand(usual: &&str) -> Option<PathBuf> {
    let (variable, rest) = usual.strip_prefix('$').and_then(|rest| rest.split_once('/')).unwrap_or(("HOME", usual));
    let mut path = path_in(variable)?;
    for part in rest.split('/') {
        if part == ".." {
            path.pop();
        } else {
            path.push(part);
        }
    }
    Some(path)
}

/// The absolute path in a variable; the first, if it holds a list.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    env::split_paths(&env::var(variable).ok()?).next().filter(|path| path.is_absolute())
}

/// The package folders of the Pythons installed under `prefix`.
pub fn site_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"));
    children(&prefix.join("lib")).filter(is_python).map(|path| path.join("site-packages")).filter(|path| path.is_dir())
}

/// Cargo's settings, less whatever could hold or fetch a token. Settings that do not parse are left out whole.
pub fn cargo_settings(home: &Path) -> String {
    let text = ["config", "config.toml"].iter().find_map(|name| std::fs::read_to_string(home.join(name)).ok());
    without_credentials(&text.unwrap_or_default())
}

fn without_credentials(settings: &str) -> String {
    fn scrub(table: &mut toml::Table) {
        table.retain(|key, value| {
            let key = key.to_ascii_lowercase();
            let has_password = value.as_str().is_some_and(|text| text.contains('@') && text.contains(':'));
            !has_password
                && !["token", "secret", "password", "credential", "_key"].iter().any(|word| key.contains(word))
        });
        table.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(scrub);
    }
    let mut table = settings.parse().unwrap_or_default();
    scrub(&mut table);
    // A compiler cache needs its server and its folder, and has neither inside.
    if let Some(toml::Value::Table(build)) = table.get_mut("build") {
        build.retain(|key, _| !["rustc-wrapper", "target-dir", "build-dir"].contains(&key));
    }
    table.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargo_keeps_its_mirrors_and_loses_its_tokens() {
        let kept = without_credentials(
            "registry.token = 'hush'\nhttp.proxy = 'http://me:hush@proxy'\nenv.API_KEY = 'hush'\n\
             [registries.work]\nindex = 'sparse+https://example.com/'\ntoken = 'hush'\n",
        );
        assert!(kept.contains("example.com") && !kept.contains("hush"), "{kept}");
        assert_eq!(without_credentials("token = 'hush"), "");
    }

    #[test]
    fn set_up_gets_registry_variables_and_no_others() {
        for name in ["https_proxy", "PIP_INDEX_URL", "npm_config_registry", "NODE_EXTRA_CA_CERTS", "GOPROXY"] {
            assert!(is_registry_variable(name), "{name}");
        }
        for name in ["OPENAI_API_KEY", "GIT_SSL_CAINFO", "UV_CACHE_DIR", "CARGO_REGISTRY_TOKEN", "GITHUB_TOKEN"] {
            assert!(!is_registry_variable(name), "{name}");
        }
    }
}
