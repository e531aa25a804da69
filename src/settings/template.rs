//! The file that `init` writes.

use std::fmt::Write;

use ascender_actors::model::CommandLine;
use toml::Value;

use super::detect::Detected;

const REST: &str = r#"
# A gate can also have a `folder`, the `paths` that bear on it, and `tier = "full"` if it is slow.

# A server that the tests need. It starts inside each sandbox.
# [[service]]
# name = "cache"
# run = "redis-server --port $ASCENDER_PORT --dir $ASCENDER_DATA"
# env = { REDIS_URL = "redis://127.0.0.1:$ASCENDER_PORT" }

# What `ascender optimize --metric speed` improves.
# [[metric]]
# name = "speed"
# run = "./bench.sh"
# measure = "time"        # or print a number, and set direction = "min" or "max"

# Who proposes changes. With none: Codex or Claude Code if you are signed in, and the tuner for marked literals.
# [[executor]]
# adapter = "openai"      # or "anthropic", "codex-cli", "claude-cli", "command"
# base_url = "http://localhost:8080/v1"
# model = "my-model"
# credential_env = "MY_KEY"

# [scope]
# allow = ["src/**"]      # tests, CI files and measuring scripts are protected anyway
"#;

pub fn write(Detected { gates, setup }: &Detected) -> String {
    let mut text = String::from("# After editing this file, run `ascender configuration accept`.\n");
    if let Some(setup) = setup {
        _ = write!(
            text,
            "\n[product]\n# The one step with a network. It runs on your own commit only.\nsetup = {}\n",
            toml(setup)
        );
    }
    text += "\n# Whatever passes in a gate must still pass after a change.\n";
    if gates.is_empty() {
        text += "# No tests were found, so nothing guards against breakage yet.\n# [[gate]]\n# name = \"tests\"\n# run = \"./test.sh\"\n";
    }
    let gates = gates.iter().map(|gate| {
        let folder = gate.folder.iter().map(|folder| format!("folder = {}\n", Value::from(folder.as_str())));
        format!(
            "[[gate]]\nname = {}\n{}run = {}\n",
            Value::from(gate.name.as_str()),
            folder.collect::<String>(),
            toml(&gate.run)
        )
    });
    text + &gates.collect::<Vec<_>>().join("\n") + REST
}

fn toml(command: &CommandLine) -> Value {
    match command {
        CommandLine::Shell(line) => line.as_str().into(),
        CommandLine::Direct(words) => words.clone().into(),
    }
}
