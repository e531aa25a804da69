//! The last layer: what commands have recorded in the ledger.

use ascender_actors::model::{Code, Fault, Recorded, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Executor, Settings};

impl Settings {
    /// `detect` is called only if nothing declares an executor. Afterwards, the executors are always declared.
    pub fn with_recorded(&self, recorded: &[Recorded], detect: impl FnOnce() -> Vec<Executor>) -> Result<Self> {
        let attaches = recorded
            .iter()
            .any(|setting| setting.path.len() == 2 && setting.path[0] == "executor" && setting.value.is_object());
        let mut settings = self.clone();
        let executors = settings.executor.get_or_insert_with(|| if attaches { Vec::new() } else { detect() });
        let mut keys = Vec::new();
        for Recorded { path, value } in recorded {
            match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                // `false` detaches.
                ["executor", id] => {
                    executors.retain(|executor| executor.id().0 != *id);
                    executors.extend(value.is_object().then(|| parse(value.clone())).transpose()?);
                }
                ["executor", id, key] => {
                    for executor in executors.iter_mut().filter(|executor| executor.id().0 == *id) {
                        let mut table = serde_json::to_value(&executor).map_err(Fault::internal)?;
                        table[key] = value.clone();
                        *executor = parse(table)?;
                    }
                }
                [table, key] => keys.push((*table, *key, value)),
                _ => return Err(invalid(format!("there is no setting `{}`", path.join(".")))),
            }
        }
        if !keys.is_empty() {
            let mut tables = serde_json::to_value(&settings).map_err(Fault::internal)?;
            for (table, key, value) in keys {
                let table =
                    tables[table].as_object_mut().ok_or_else(|| invalid(format!("`{table}` has no single keys")))?;
                table.insert(key.into(), value.clone());
            }
            settings = parse(tables)?;
        }
        settings.flaw().map_or(Ok(settings), |flaw| Err(invalid(flaw)))
    }
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|why| invalid(why.to_string()))
}

fn invalid(message: String) -> Fault {
    Fault::new(
        Code::InvalidSettings,
        message,
        "correct that value; `ascender configuration explain KEY` describes a setting",
    )
}

/// A size that is written out exactly, so that settings can pass through JSON unchanged.
pub(super) fn exact_size<S: serde::Serializer>(size: &bytesize::ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "B")]
        .into_iter()
        .find(|(bits, _)| size.0.trailing_zeros() >= *bits);
    let (bits, name) = unit.unwrap_or((0, "B"));
    serializer.collect_str(&format_args!("{} {name}", size.0 >> bits))
}
