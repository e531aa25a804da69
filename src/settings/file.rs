//! Reads settings files, says precisely what is wrong with one, and lays them over one another.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use ascender_actors::model::{
    Code, CommandLine, Direction, Doing, Fault, Gate, Lifecycle, Measure, Metric, Portfolio, Result, Service,
};
use bytesize::ByteSize;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::{Fleet, LONGEST_TIMEOUT, Limits, Settings, registry};
use crate::checks::guards::Globs;
use crate::files::{if_present, user_folder};
use crate::gateway::is_host_pattern;

pub const FILE: &str = "ascender.toml";

/// The text of one settings file.
#[derive(Debug, Clone)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn product(text: impl Into<String>) -> Self {
        Self { name: FILE.into(), text: text.into() }
    }

    /// The user's own file, which needs no accepting.
    pub fn user() -> Result<Option<Self>> {
        let Ok(path) = user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("config.toml")) else {
            return Ok(None);
        };
        Ok(Self::read(&path, Limits::default().settings_file)?
            .map(|text| Self { name: path.display().to_string(), text }))
    }

    /// A file that a command names.
    pub fn required(path: &Path, limit: ByteSize) -> Result<Self> {
        let name = path.display().to_string();
        let missing = || Fault::new(Code::NotFound, format!("there is no file {name}"), "check its path");
        Ok(Self {
            text: path.is_file().then(|| Self::read(path, limit)).transpose()?.flatten().ok_or_else(missing)?,
            name,
        })
    }

    /// Without a byte order mark and with plain line ends, so that saving a file another way does not change it.
    pub fn read(path: &Path, limit: ByteSize) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(limit.0.saturating_add(1)).read_to_end(&mut bytes));
        let Some(size) = if_present(read).doing(format_args!("read {}", path.display()))? else { return Ok(None) };
        if size as u64 > limit.0 {
            let message = format!("{} is larger than {limit} (limits.settings_file)", path.display());
            return Err(Fault::new(
                Code::LimitExceeded,
                message,
                "move long scripts out of it, into files of their own",
            ));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Some(text.replace("\r\n", "\n"))),
            _ => Err(Fault::new(Code::InvalidSettings, format!("{} is not UTF-8", path.display()), "save it as UTF-8")),
        }
    }

    pub fn table(&self) -> Result<Table> {
        let syntax = |error: toml::de::Error| {
            self.fault(error.span().map(|span| span.start), error.message(), "correct that line")
        };
        self.check_keys(DeTable::parse(&self.text).map_err(syntax)?.get_ref(), None)?;
        let settings: Settings = toml::from_str(&self.text).map_err(syntax)?;
        if let Some(flaw) = settings.flaw() {
            return Err(self.fault(None, &flaw, "correct that setting"));
        }
        self.text.parse().map_err(syntax)
    }

    fn check_keys(&self, table: &DeTable, name: Option<&str>) -> Result<()> {
        let known = registry::keys(name);
        for (key, value) in table {
            let (at, key) = (key.span().start, key.get_ref().as_ref());
            if !known.contains(&key) {
                let place = name.map(|name| format!(" under `{name}`")).unwrap_or_default();
                let hint = registry::nearest(name, key).map_or_else(
                    || format!("the keys here are {}", known.join(", ")),
                    |near| format!("did you mean {near}?"),
                );
                return Err(self.fault(Some(at), &format!("there is no setting `{key}`{place}"), &hint));
            }
            let entries = value.get_ref().as_array().map_or_else(|| vec![value], |array| array.iter().collect());
            for entry in entries.into_iter().filter(|_| name.is_none()) {
                if let DeValue::Table(inner) = entry.get_ref() {
                    self.check_keys(inner, Some(key))?;
                }
            }
        }
        Ok(())
    }

    pub fn fault(&self, offset: Option<usize>, what: &str, hint: &str) -> Fault {
        let line = offset.map(|offset| {
            format!(", line {}", 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count())
        });
        let message = format!("{}{}: {}", self.name, line.unwrap_or_default(), what.trim());
        let hint = if what.contains("expected a sequence") {
            "write a list as [\"a\", \"b\"], and a gate, metric or executor under double brackets: [[gate]]"
        } else {
            hint
        };
        Fault::new(Code::InvalidSettings, message, hint)
    }
}

impl Settings {
    /// Later sources win, key by key. A list replaces a list.
    pub fn layered<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Result<Self> {
        let mut merged = Table::new();
        for source in sources {
            for (name, value) in source.table()? {
                match (merged.get_mut(&name), value) {
                    (Some(Value::Table(old)), Value::Table(new)) => old.extend(new),
                    (_, value) => _ = merged.insert(name, value),
                }
            }
        }
        let mut settings: Self = merged.try_into().map_err(Fault::internal)?;
        for gate in settings.gate.iter_mut().flatten().filter(|gate| gate.name.is_empty()) {
            gate.name = gate.folder.iter().fold(gate.run.to_string(), |run, folder| format!("{run} in {folder}"));
        }
        Ok(settings)
    }

    /// The first thing that the types alone cannot rule out.
    pub(super) fn flaw(&self) -> Option<String> {
        let executors = self.executor.as_deref().unwrap_or_default();
        let gates = self.gates().iter().map(|it| ("gate", it.name.clone(), it.timeout, gate_flaw(it)));
        let services = self.service.iter().map(|it| ("service", it.name.clone(), it.timeout, service_flaw(it)));
        let metrics = self.metric.iter().map(|it| ("metric", it.name.clone(), it.timeout, metric_flaw(it)));
        let executors = executors.iter().map(|it| ("executor", it.id().0, it.timeout, it.flaw()));
        let outcomes = self.outcome.iter().map(|it| ("outcome", it.name.clone(), LONGEST_TIMEOUT, it.flaw()));
        let mut names = HashSet::new();
        let entries = gates.chain(services).chain(metrics).chain(executors).chain(outcomes).find_map(
            |(kind, name, timeout, flaw)| {
                let timeless = (timeout.is_zero() || timeout > LONGEST_TIMEOUT)
                    .then_some("needs a `timeout` above zero and under a year");
                let twice = (!name.is_empty() && !names.insert((kind, name.clone()))).then_some("is declared twice");
                Some(format!("the {kind} `{name}` {}", flaw.or(timeless).or(twice)?))
            },
        );
        let Limits { output, memory, processes, .. } = self.limits;
        let globs = [&self.scope.allow, &self.scope.protect, &self.scope.hidden, &self.sandbox.carry];
        let host = self.gateway.hosts.iter().chain(&self.dependencies.registries).find(|host| !is_host_pattern(host));
        let usd = self.budget.daily_usd;
        entries
            .or_else(|| {
                let Lifecycle { turns, generations, candidates, .. } = self.lifecycle;
                (turns.min(generations).min(candidates) == 0 || candidates > 1_024)
                    .then(|| "`lifecycle` needs counts of 1 or more, and at most 1,024 candidates".into())
            })
            .or_else(|| self.evolution.flaw().map(|flaw| format!("`evolution` needs {flaw}")))
            .or_else(|| {
                let path = self.product.specification.as_ref().filter(|path| !crate::bases::is_plain(path))?;
                Some(format!(
                    "`product.specification` needs a path from the repository's root, such as SPEC.md, and not `{path}`"
                ))
            })
            .or_else(|| portfolio_flaw(&self.portfolio).map(|flaw| format!("`portfolio` needs {flaw}")))
            .or_else(|| {
                let Fleet { lease, run_timeout, .. } = self.fleet;
                (!(2..=3_600).contains(&lease.as_secs()) || run_timeout.is_zero() || run_timeout > LONGEST_TIMEOUT)
                    .then(|| {
                        "`fleet` needs a `lease` from 2s to 1h, and a `run_timeout` above zero and under a year".into()
                    })
            })
            .or_else(|| {
                let is_odd = |span: &Duration| span.as_secs() == 0 || *span > LONGEST_TIMEOUT;
                [self.evidence.interval, self.notify.timeout]
                    .iter()
                    .any(is_odd)
                    .then(|| "`evidence.interval` and `notify.timeout` must be from 1s to a year".into())
            })
            .or_else(|| {
                host.map(|host| format!("`{host}` in gateway.hosts or dependencies.registries is not a host name"))
            })
            .or_else(|| (!(usd.is_finite() && usd >= 0.0)).then(|| "`daily_usd` must be 0 or more".into()))
            .or_else(|| self.metric.iter().find_map(|metric| Globs::new(&metric.artifacts).err()))
            .or_else(|| {
                let device = self.gpu.devices.iter().chain(&self.gpu.shared).find(|path| path.is_relative())?;
                Some(format!("`gpu` needs the full path of a device, and not `{}`", device.display()))
            })
            .or_else(|| self.sandbox.forward.contains(&0).then(|| "`sandbox.forward` needs ports from 1".into()))
            .or_else(|| {
                globs
                    .into_iter()
                    .chain(self.gates().iter().map(|gate| &gate.paths))
                    .find_map(|patterns| Globs::new(patterns).err())
            })
            .or_else(|| {
                [output.0, memory.0, processes, self.gateway.requests as u64]
                    .contains(&0)
                    .then(|| "a limit of 0 lets nothing run".into())
            })
            .or_else(|| {
                (self.product.setup_timeout > LONGEST_TIMEOUT).then(|| "`setup_timeout` must be under a year".into())
            })
    }
}

fn portfolio_flaw(portfolio: &Portfolio) -> Option<&'static str> {
    let Portfolio { candidate_tokens, candidate_usd, candidate_time, .. } = *portfolio;
    Some(match () {
        () if candidate_tokens == 0 || !(candidate_usd.is_finite() && candidate_usd >= 0.0) => {
            "`candidate_tokens` of 1 or more, and `candidate_usd` of 0 or more"
        }
        () if candidate_time.is_some_and(|time| time.is_zero()) => "a `candidate_time` above zero",
        () if portfolio.patience < 2 => "a `patience` of 2 or more",
        () if portfolio.min_support == 0 => "a `min_support` of 1 or more",
        () if portfolio.agora_records < 4 => "`agora_records` of 4 or more",
        () => return None,
    })
}

fn gate_flaw(gate: &Gate) -> Option<&'static str> {
    let is_outside = |folder: &String| !crate::bases::is_plain(folder.trim_start_matches("./").trim_end_matches('/'));
    let flaws = [
        (gate.run.is_empty(), "needs a command in `run`"),
        (gate.start.as_ref().is_some_and(|start| start.is_empty()), "needs a command in `start`"),
        (gate.folder.as_ref().is_some_and(is_outside), "needs a `folder` inside the repository"),
    ];
    flaws.into_iter().find_map(|(applies, flaw)| applies.then_some(flaw))
}

fn service_flaw(service: &Service) -> Option<&'static str> {
    let is_odd =
        |(name, value): (&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
    let flaws = [
        (service.name.is_empty(), "needs a `name`"),
        (service.run.is_empty(), "needs a command in `run`"),
        (service.ready.as_ref().is_some_and(|ready| ready.is_empty()), "needs a command in `ready`"),
        (service.env.iter().any(is_odd), "has an entry in `env` that is no variable"),
    ];
    flaws.into_iter().find_map(|(applies, flaw)| applies.then_some(flaw))
}

fn metric_flaw(metric: &Metric) -> Option<&'static str> {
    let commands = [Some(&metric.run), metric.build.as_ref(), metric.score.as_ref()];
    Some(match (metric.measure == Measure::Output, metric.direction) {
        _ if commands.into_iter().flatten().any(CommandLine::is_empty) => "has an empty command",
        _ if metric.min_gain.is_some_and(|gain| !(gain.is_finite() && gain >= 0.0)) => {
            "needs a `min_gain` of 0 or more"
        }
        _ if metric.tolerance.is_some_and(|share| !(share.is_finite() && share >= 0.0)) => {
            "needs a `tolerance` of 0 or more"
        }
        _ if !(16..=1_000).contains(&metric.max_pairs) => "needs `max_pairs` from 16 to 1000",
        (true, None) => "needs a `direction`: \"min\" or \"max\"",
        (false, Some(Direction::Max)) => "measures time or memory, so its `direction` can only be \"min\"",
        (false, _) if metric.score.is_some() => "cannot have both a `score` and a `measure`",
        (false, _) if metric.exact => "measures time or memory, which is never `exact`",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(text: &str) -> String {
        let fault = Settings::layered([&Source::product(text)]).unwrap_err();
        assert_eq!(fault.code, Code::InvalidSettings);
        format!("{} | {}", fault.message, fault.hint)
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_its_cure() {
        for (text, expected) in [
            (
                "[[gate]]\nrun = 'x'\ntimout = '1s'",
                "line 3: there is no setting `timout` under `gate` | did you mean `timeout`?",
            ),
            ("[Budget]", "line 1: there is no setting `Budget` | did you mean `budget`?"),
            ("daily_calls = 3", "did you mean `daily_calls` under `budget`?"),
            ("\n[gate]\nrun = 'x'", "line 2: invalid type: map, expected a sequence | write a list"),
            ("[[gate]]\nrun = 3", "line 2: a command: a string"),
            ("[[gate]]\nrun = 'x'\ntimeout = 'soon'", "line 3: invalid value"),
            ("[budget\n", "line 1: "),
            ("[[metric]]\nrun = 'x'", "the metric `value` needs a `direction`"),
            ("[[executor]]\nadapter = 'command'", "the executor `command` needs a command in `run`"),
            ("[[executor]]\nadapter = 'tune'\n[[executor]]\nadapter = 'tune'", "is declared twice"),
        ] {
            assert!(complaint(text).contains(expected), "{text:?} gave {:?}", complaint(text));
        }
    }

    #[test]
    fn later_files_win_key_by_key() {
        let user = Source::product("[budget]\ndaily_calls = 1\nmonthly_calls = 2\n[[executor]]\nadapter = 'tune'");
        let settings =
            Settings::layered([&user, &Source::product("executor = []\n[budget]\ndaily_calls = 3")]).unwrap();
        assert_eq!(
            (settings.budget.daily_calls, settings.budget.monthly_calls, settings.executor.unwrap().len()),
            (3, 2, 0)
        );
    }
}
