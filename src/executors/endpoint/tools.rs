//! The tools of agent mode. Each is a command in the sandbox, so no path that a model names is opened outside it.

use std::time::{Duration, Instant};

use ascender_actors::model::text::excerpt;
use ascender_actors::model::{CommandLine, Result};
use serde_json::{Map, Value, json};

use crate::executors::{Task, edit};
use crate::gateway::{Entrance, ToolCall};
use crate::runner::Ran;
use crate::sandbox::{Grants, Need, Streams, Workspace};

/// Bytes of one result.
const RESULT: usize = 24_000;
const LINES_READ: u64 = 400;
/// One command that hangs must leave time to recover from it.
const LONGEST_COMMAND: Duration = Duration::from_secs(5 * 60);

pub struct Tool {
    pub name: &'static str,
    pub purpose: &'static str,
    /// Names and types. The first `required` must be given.
    parameters: &'static [(&'static str, &'static str)],
    required: usize,
    writes: bool,
}

const TOOLS: [Tool; 5] = [
    Tool {
        name: "list",
        purpose: "List the files in the repository, or under `path`.",
        parameters: &[("path", "string")],
        required: 0,
        writes: false,
    },
    Tool {
        name: "read",
        purpose: "Read up to 400 lines of a file, from its start or from `line`.",
        parameters: &[("path", "string"), ("line", "integer")],
        required: 1,
        writes: false,
    },
    Tool {
        name: "search",
        purpose: "Find the lines that match an extended regular expression, everywhere or under `path`.",
        parameters: &[("pattern", "string"), ("path", "string")],
        required: 1,
        writes: false,
    },
    Tool {
        name: "edit",
        purpose: "Replace `old`, which must occur once in the file, with `new`. An empty `old` writes `new` as the whole file.",
        parameters: &[("path", "string"), ("old", "string"), ("new", "string")],
        required: 3,
        writes: true,
    },
    Tool {
        name: "run",
        purpose: "Run a shell command at the top of the repository.",
        parameters: &[("command", "string")],
        required: 1,
        writes: true,
    },
];

impl Tool {
    pub fn schema(&self) -> Value {
        let properties: Map<_, _> =
            self.parameters.iter().map(|(name, kind)| ((*name).into(), json!({ "type": kind }))).collect();
        let required: Vec<_> = self.parameters[..self.required].iter().map(|(name, _)| name).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    }
}

pub struct Toolbox<'a> {
    pub task: &'a Task<'a>,
    pub workspace: Box<dyn Workspace>,
    pub entrance: Option<Entrance>,
    pub deadline: Instant,
}

impl Toolbox<'_> {
    pub fn offered(&self) -> Vec<&'static Tool> {
        TOOLS.iter().filter(|tool| self.task.writes() || !tool.writes).collect()
    }

    /// A mistake of the model's is a result like any other.
    pub fn run(&mut self, ToolCall { name, input }: &ToolCall) -> Result<String> {
        let Some(tool) = self.offered().into_iter().find(|tool| tool.name == name) else {
            return Ok(format!("There is no tool `{name}` here."));
        };
        let valid = |name: &str| input[name].as_str().filter(|text| !text.contains('\0'));
        if let Some((missing, _)) = tool.parameters[..tool.required].iter().find(|(name, _)| valid(name).is_none()) {
            return Ok(format!("`{missing}` must be a string."));
        }
        let (text, path) =
            (|name| valid(name).unwrap_or_default(), valid("path").filter(|path| !path.is_empty()).unwrap_or("."));
        let ran = match tool.name {
            "list" => self.shell(r#"git ls-files -co --exclude-standard -- "$1""#, &[path], &[])?,
            "search" => {
                self.shell(r#"git grep -nIE --untracked -e "$1" -- "$2" || [ $? = 1 ]"#, &[text("pattern"), path], &[])?
            }
            "read" => {
                let first = input["line"].as_u64().unwrap_or(1).clamp(1, u32::MAX.into());
                let last = first + LINES_READ - 1;
                let script =
                    format!(r#"awk 'NR > {last} {{ print "[more from line " NR "]"; exit }} NR >= {first}' < "$1""#);
                self.shell(&script, &[path], &[])?
            }
            "edit" => return self.edit(path, text("old"), text("new")),
            _ => self.shell(r#"exec 2>&1; eval "$(cat)""#, &[], text("command").as_bytes())?,
        };
        Ok(report(&ran))
    }

    fn edit(&mut self, path: &str, old: &str, new: &str) -> Result<String> {
        let content = if old.is_empty() {
            new.into()
        } else {
            let read = self.shell(r#"cat < "$1""#, &[path], &[])?;
            if read.failure().is_some() {
                return Ok(report(&read));
            }
            if read.finished.stdout.len() as u64 >= self.task.executors.limits.output.0 {
                return Ok("That file is too large to edit with this tool.".into());
            }
            match edit::replace(path, &read.finished.stdout, old, new) {
                Ok(content) => content,
                Err(why) => return Ok(why),
            }
        };
        Ok(report(&self.shell(r#"mkdir -p -- "$(dirname -- "$1")" && cat > "$1" && echo Done."#, &[path], &content)?))
    }

    fn shell(&mut self, script: &str, arguments: &[&str], stdin: &[u8]) -> Result<Ran> {
        let words = ["sh", "-c", script, "tool"].iter().chain(arguments).map(|word| (*word).into()).collect();
        let timeout =
            self.deadline.saturating_duration_since(Instant::now()).clamp(Duration::from_secs(1), LONGEST_COMMAND);
        let command =
            self.task.executors.runner.command(&CommandLine::Direct(words), Duration::from_secs(timeout.as_secs()));
        let command = if self.task.writes() { command.served(Need::Optional) } else { command };
        let grants = Grants { door: self.entrance.as_ref().map(|entrance| &entrance.door), ..Grants::default() };
        let env = self.entrance.iter().flat_map(Entrance::proxy_env);
        command.env(env).grants(grants).streams(Streams::Captured(stdin)).run(self.workspace.as_mut())
    }
}

fn report(ran: &Ran) -> String {
    let output = ran.output();
    let output = if output.is_empty() { "[no output]".into() } else { excerpt(&output, RESULT) };
    ran.failure().map_or(output.to_string(), |how| format!("{output}\n[the command {how}]"))
}
