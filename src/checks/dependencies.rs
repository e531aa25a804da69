//! What a manifest asks for, so that a change can say what it adds.

use std::collections::BTreeSet;

use ascender_actors::model::text::headline;
use serde_json::Value;

use super::guards::FileChange;

const MOST_LISTED: usize = 50;

/// Each by its name and the version that is asked for.
pub fn added(changes: &[FileChange]) -> Vec<String> {
    let asked = |change: &FileChange, bytes: Option<&[u8]>| {
        declared(change.path, &encoding_rs::UTF_8.decode(bytes.unwrap_or_default()).0)
    };
    let new = changes
        .iter()
        .filter(|it| crate::bases::is_manifest(it.path.as_ref()))
        .flat_map(|it| &asked(it, it.after) - &asked(it, it.before));
    new.map(|it| headline(&it, 200)).collect::<BTreeSet<_>>().into_iter().take(MOST_LISTED).collect()
}

fn declared(path: &str, text: &str) -> BTreeSet<String> {
    let lines = || text.lines().filter_map(|line| line.split("//").next()).map(str::trim);
    let mut found = BTreeSet::new();
    match path.rsplit('/').next().unwrap_or(path) {
        "package.json" => gather(&serde_json::from_str(text).unwrap_or_default(), false, &mut found),
        "Cargo.toml" | "pyproject.toml" => gather(&toml::from_str(text).unwrap_or_default(), false, &mut found),
        "go.mod" => found.extend(
            lines().map(|line| line.trim_start_matches("require ")).filter(|line| line.contains(" v")).map(Into::into),
        ),
        name if name.starts_with("requirements") => found.extend(
            text.lines()
                .filter_map(|line| line.split('#').next())
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(Into::into),
        ),
        _ => {}
    }
    found
}

/// Every ecosystem keeps them under a key with that word in it, as a list of texts or as a table by name.
fn gather(value: &Value, is_list: bool, found: &mut BTreeSet<String>) {
    for (key, value) in value.as_object().into_iter().flatten() {
        let is_one = is_list || key.to_lowercase().ends_with("dependencies") || key == "dependency-groups";
        match value {
            Value::Array(items) if is_one => found.extend(items.iter().filter_map(Value::as_str).map(Into::into)),
            Value::String(version) if is_list => _ = found.insert(format!("{key} {version}")),
            Value::Object(entry) if is_list => {
                let source = entry.get("git").or(entry.get("version").filter(|_| !entry.contains_key("path")));
                found.extend(source.and_then(Value::as_str).map(|source| format!("{key} {source}")));
            }
            _ => gather(value, is_one, found),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ecosystems_additions_are_found() {
        for (path, before, after, expected) in [
            (
                "Cargo.toml",
                "[dependencies]\na = '1'",
                "[dependencies]\na = '1'\nown = { path = 'x' }\n[target.unix.dev-dependencies]\nb = { version = '2' }",
                "b 2",
            ),
            (
                "web/package.json",
                r#"{"dependencies": {"a": "1"}}"#,
                "\u{feff}{\"version\": \"2\", \"devDependencies\": {\"a\": \"^2\"}}",
                "a ^2",
            ),
            (
                "pyproject.toml",
                "",
                "[project]\ndependencies = ['a>=1']\n[project.optional-dependencies]\ntest = ['b']",
                "a>=1, b",
            ),
            ("requirements-dev.txt", "a==1\n", "a==1  # why\r\n# none\r\nb\r\n", "b"),
            (
                "go.mod",
                "module m\n",
                "module m\nrequire x.org/a v1.0.0\nrequire (\n\tx.org/b v2.0.0 // indirect\n)\n",
                "x.org/a v1.0.0, x.org/b v2.0.0",
            ),
        ] {
            let change =
                FileChange { path, before: Some(before.as_bytes()), after: Some(after.as_bytes()), link: false };
            assert_eq!(added(&[change]).join(", "), expected, "{path}");
        }
    }
}
