//! The last layer: what commands have recorded in the ledger.

use ascender_actors::model::{Budget, Code, Fault, Recorded, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Executor, Settings};

impl Settings {
    /// The executors and caps in force. `detect` is called only if nothing declares an executor.
    pub fn lineup(
        &self,
        recorded: &[Recorded],
        detect: impl FnOnce() -> Vec<Executor>,
    ) -> Result<(Vec<Executor>, Budget)> {
        let attaches = recorded.iter().any(|setting| setting.path.len() == 2 && setting.value.is_object());
        let mut executors = self.executor.clone().unwrap_or_else(|| if attaches { Vec::new() } else { detect() });
        let mut budget = self.budget;
        for Recorded { path, value } in recorded {
            match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["budget", key] => budget = with(&budget, key, value)?,
                // `false` detaches.
                ["executor", id] => {
                    executors.retain(|executor| executor.id().0 != *id);
                    executors.extend(value.is_object().then(|| parse(value.clone())).transpose()?);
                }
                ["executor", id, key] => {
                    for executor in executors.iter_mut().filter(|executor| executor.id().0 == *id) {
                        *executor = with(executor, key, value)?;
                    }
                }
                _ => return Err(invalid(format!("there is no setting `{}`", path.join(".")))),
            }
        }
        let whole = Self { executor: Some(executors), budget, ..Self::default() };
        whole.flaw().map_or(Ok((whole.executor.unwrap_or_default(), budget)), |flaw| Err(invalid(flaw)))
    }
}

fn with<T: Serialize + DeserializeOwned>(table: &T, key: &str, value: &Value) -> Result<T> {
    let mut table = serde_json::to_value(table).map_err(Fault::internal)?;
    table[key] = value.clone();
    parse(table)
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|why| invalid(why.to_string()))
}

fn invalid(message: String) -> Fault {
    Fault::new(Code::InvalidSettings, message, "correct that value; `ascender help executor attach` lists the options")
}
