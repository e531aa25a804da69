//! Python: which runner the tests need, and which interpreter has what they import.

use std::{fs, path::Path};

use toml::Value;

use super::{Project, Suite};

/// How many test files are read to judge their style.
const SAMPLE: usize = 200;

/// The usual names, best first, of the extra or group that holds what tests need.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

const REQUIREMENTS: [&str; 10] = [
    "requirements.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];

pub fn detect(project: &Project) -> Option<Suite> {
    let runner = runner(project)?;
    let pyproject = Value::Table(project.read("pyproject.toml").and_then(|text| text.parse().ok()).unwrap_or_default());
    let needs_pytest = runner == Runner::Pytest;
    let build = extension_build(project);
    let build_tools = if build.is_some() { build_requirements(&pyproject) } else { String::new() };
    let suite = |python: &str, has_pytest: bool, setup| {
        let arguments = match &runner {
            Runner::Django => "manage.py test",
            Runner::Unittest { arguments, pytest_too } if !(has_pytest && *pytest_too) => arguments,
            _ => "-m pytest",
        };
        let build = build.as_ref().map(|variables| format!("{variables}{python} setup.py -q build_ext --inplace && "));
        Some(Suite { language: "python", run: format!("{}{python} {arguments}", build.unwrap_or_default()), setup })
    };

    if let Some(folder) = [".venv", "venv", "env"].iter().find(|folder| project.has(&format!("{folder}/pyvenv.cfg"))) {
        let has_pytest = has_module(&project.root.join(folder), "pytest");
        let python = format!("{folder}/bin/python");
        let wanted = format!("{}{build_tools}", if needs_pytest && !has_pytest { " pytest" } else { "" });
        let setup = (!wanted.is_empty()).then(|| {
            if has_module(&project.root.join(folder), "pip") {
                format!("{python} -m pip install{wanted}")
            } else {
                format!("uv pip install --python {folder}{wanted}")
            }
        });
        return suite(&python, has_pytest, setup);
    }
    if let Some(folder) = &project.virtual_env {
        let has_pytest = has_module(folder, "pytest");
        if has_pytest || !needs_pytest {
            return suite("python", has_pytest, None);
        }
    }
    if build.is_none() && !has_dependencies(project, &pyproject) && (!needs_pytest || system_has_pytest(project)) {
        // Nothing is installed, so a package under `src` must be put on the path.
        let in_src = fs::read_dir(project.root.join("src")).into_iter().flatten().flatten().take(SAMPLE).any(|entry| {
            entry.path().join("__init__.py").exists() || entry.path().extension().is_some_and(|kind| kind == "py")
        });
        return suite(if in_src { "PYTHONPATH=src python3" } else { "python3" }, false, None);
    }
    let mut setup = install(project, &pyproject, needs_pytest);
    if build.is_some() {
        let pip = if setup.starts_with("uv ") { "uv pip" } else { ".venv/bin/python -m pip" };
        setup += &format!(" && {pip} install{build_tools}");
    }
    suite(".venv/bin/python", false, Some(setup))
}

/// The variables with which to rebuild compiled extensions, if there are any. An editable install never rebuilds them,
/// so the tests would import the parent's.
fn extension_build(project: &Project) -> Option<&'static str> {
    let script = project.read("setup.py").filter(|text| text.contains("ext_modules"))?;
    // Projects with an optional extension take this to mean that a failed build is an error.
    Some(if script.contains("CIBUILDWHEEL") { "CIBUILDWHEEL=1 " } else { "" })
}

/// What `setup.py` imports, as arguments to pip.
fn build_requirements(pyproject: &Value) -> String {
    let declared = at(pyproject, &["build-system", "requires"]).and_then(Value::as_array).into_iter().flatten();
    let quoted = declared.filter_map(|name| Some(format!(" {}", shlex::try_quote(name.as_str()?).ok()?)));
    Some(quoted.collect::<String>()).filter(|all| !all.is_empty()).unwrap_or_else(|| " setuptools".into())
}

/// The least that can run the tests.
#[derive(PartialEq)]
enum Runner {
    Pytest,
    Django,
    Unittest {
        arguments: String,
        /// pytest would find them all, which it does not in a `tests.py`.
        pytest_too: bool,
    },
}

fn runner(project: &Project) -> Option<Runner> {
    let config = ["pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"].iter().find_map(|name| {
        let has_section =
            |text: &String| ["[pytest]", "[tool.pytest", "[tool:pytest]"].iter().any(|s| text.contains(s));
        project.read(name).filter(has_section)
    });
    let files = project.test_files().iter().filter(|path| {
        let name = file_name(path);
        name.ends_with("_test.py") || name.starts_with("test") && name.ends_with(".py")
    });
    let tests: Vec<_> = files
        .take(SAMPLE)
        .filter_map(|path| Some((path.as_str(), project.read(path)?)))
        .filter(|(_, source)| source.contains("def test"))
        .collect();
    let paths: Vec<_> = tests.iter().map(|(path, _)| *path).collect();
    let pytest_finds = |path: &&str| file_name(path).starts_with("test_") || path.ends_with("_test.py");
    let pytest_finds_some = paths.iter().any(pytest_finds)
        || config.as_ref().is_some_and(|text| text.contains("python_files") || text.contains("--doctest-"));
    let written_for_pytest = config.is_some()
        || project.test_files().iter().any(|path| file_name(path) == "conftest.py")
        || tests.iter().any(|(_, source)| !is_unittest_style(source));
    if written_for_pytest && pytest_finds_some {
        Some(Runner::Pytest)
    } else if !tests.iter().any(|(_, source)| is_unittest_style(source)) {
        None
    } else if project.has("manage.py") {
        Some(Runner::Django)
    } else {
        let unittest = |arguments| Runner::Unittest { arguments, pytest_too: paths.iter().all(pytest_finds) };
        discovery(project, &paths).map(unittest).or(pytest_finds_some.then_some(Runner::Pytest))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_unittest_style(source: &str) -> bool {
    let starts = |prefixes: &[&str]| source.lines().any(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)));
    (source.contains("TestCase") || source.contains("self.assert"))
        && !starts(&["def test_", "async def test_", "import pytest", "from pytest"])
}

/// The arguments with which unittest finds all these files. It only descends into packages.
fn discovery(project: &Project, paths: &[&str]) -> Option<String> {
    let pattern = if paths.iter().all(|path| file_name(path).starts_with("test")) { "" } else { " -p '*test*.py'" };
    let reaches_all = |start: &&Path| {
        paths.iter().map(Path::new).all(|path| {
            let mut between = path.ancestors().skip(1).take_while(|folder| folder != start);
            path.starts_with(start) && between.all(|folder| project.root.join(folder).join("__init__.py").exists())
        })
    };
    let start = Path::new(paths.first()?).ancestors().skip(1).filter(reaches_all).last()?.to_str()?;
    Some(match (start, pattern) {
        ("", "") => "-m unittest".into(),
        ("", _) => format!("-m unittest discover{pattern}"),
        _ => format!("-m unittest discover -s {}{pattern}", shlex::try_quote(start).ok()?),
    })
}

fn has_module(prefix: &Path, module: &str) -> bool {
    let versions = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    versions.filter(|entry| entry.file_name().to_string_lossy().starts_with("py")).any(|entry| {
        ["site-packages", "dist-packages"].iter().any(|packages| entry.path().join(packages).join(module).is_dir())
    })
}

fn system_has_pytest(project: &Project) -> bool {
    let Some(folder) = project.folder_of("python3") else { return false };
    let prefix = folder.parent().unwrap_or(folder);
    let mut prefixes = vec![prefix.to_owned(), prefix.join("local")];
    if folder.ends_with("shims") {
        let chosen =
            project.read(".python-version").or_else(|| project.read(prefix.join("version"))).unwrap_or_default();
        prefixes.extend(chosen.split_whitespace().next().map(|version| prefix.join("versions").join(version)));
    }
    prefixes.iter().any(|prefix| has_module(prefix, "pytest"))
}

fn at<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| value.get(key))
}

/// The name of the first test group in the table at `path` that is not empty.
fn test_group(pyproject: &Value, path: &[&str]) -> Option<&'static str> {
    let groups = at(pyproject, path)?;
    TEST_GROUPS.into_iter().find(|name| groups.get(name).and_then(Value::as_array).is_some_and(|all| !all.is_empty()))
}

fn requirements(project: &Project) -> impl Iterator<Item = &'static str> {
    let lists_any = |text: String| text.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#'));
    REQUIREMENTS.into_iter().filter(move |name| project.read(name).is_some_and(lists_any))
}

fn has_dependencies(project: &Project, pyproject: &Value) -> bool {
    let list = |key| at(pyproject, &["project", key]).and_then(Value::as_array).into_iter().flatten();
    let mut poetry = at(pyproject, &["tool", "poetry", "dependencies"]).and_then(Value::as_table).into_iter().flatten();
    let legacy = ["setup.py", "setup.cfg"].iter().filter_map(|name| project.read(name)).any(|text| {
        let text = text.replace(' ', "");
        text.contains("install_requires") && !text.contains("install_requires=[]")
    });
    legacy
        || list("dependencies").next().is_some()
        || list("dynamic").any(|field| field.as_str() == Some("dependencies"))
        || poetry.any(|(name, _)| name != "python")
        || at(pyproject, &["tool", "poetry", "group"]).is_some()
        || test_group(pyproject, &["project", "optional-dependencies"]).is_some()
        || test_group(pyproject, &["dependency-groups"]).is_some()
        || requirements(project).next().is_some()
}

/// The command that makes `.venv`, with the project's own tool where this machine has it.
fn install(project: &Project, pyproject: &Value, needs_pytest: bool) -> String {
    let extra = test_group(pyproject, &["project", "optional-dependencies"]);
    let group = test_group(pyproject, &["dependency-groups"]);
    let option = |flag: &str, value: Option<&str>| value.map(|value| format!(" {flag} {value}")).unwrap_or_default();
    let lacks_pytest =
        |lock| needs_pytest && !project.read(lock).is_some_and(|text| text.contains("name = \"pytest\""));

    if project.has("uv.lock") && project.folder_of("uv").is_some() {
        let more = if lacks_pytest("uv.lock") { " && uv pip install pytest" } else { "" };
        return format!(
            "uv sync{}{}{}{more}",
            if at(pyproject, &["tool", "uv", "workspace"]).is_some() { " --all-packages" } else { "" },
            option("--extra", extra),
            option("--group", group.filter(|name| *name != "dev"))
        );
    }
    let uses_poetry = project.has("poetry.lock") || at(pyproject, &["tool", "poetry"]).is_some();
    if uses_poetry && project.folder_of("poetry").is_some() {
        let more = if lacks_pytest("poetry.lock") { " && .venv/bin/python -m pip install pytest" } else { "" };
        return format!("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install{}{more}", option("--extras", extra));
    }
    let mut command = "python3 -m venv .venv && ".to_owned();
    if group.is_some() {
        command += ".venv/bin/pip install -U pip && "; // `--group` is newer than the pip in most Pythons
    }
    command += ".venv/bin/pip install";
    if uses_poetry || pyproject.get("project").is_some() || project.has("setup.py") {
        command += &extra.map_or(" -e .".into(), |extra| format!(" -e '.[{extra}]'"));
    }
    command.extend(requirements(project).map(|file| format!(" -r {file}")));
    command + &option("--group", group) + if needs_pytest { " pytest" } else { "" }
}
