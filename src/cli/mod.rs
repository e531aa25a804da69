//! The command line: parse a request, hand it over, render the reply.

mod progress;
mod terminal;
mod text;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ascender_actors::model::text::printable;
use ascender_actors::model::{Code, Fault, Result};
use clap::Parser;
use serde::Serialize;
use tracing::level_filters::LevelFilter;

use crate::node::reply::Reply;
use crate::node::request::Request;
use terminal::Terminal;

/// The version of the JSON replies. Adding a field does not change it.
const SCHEMA: u32 = 1;

/// Keeps improving a git repository with AI coding agents, and keeps only what it can prove.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
struct Cli {
    /// Run as if started in this folder
    #[arg(
        short = 'C',
        value_name = "DIR",
        global = true,
        default_value = ".",
        hide_default_value = true,
        display_order = 100
    )]
    directory: PathBuf,
    /// Answer with one JSON object; progress still goes to stderr
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    #[command(subcommand)]
    request: Request,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    ok: bool,
    schema: u32,
    #[serde(flatten)]
    reply: Option<&'a T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Fault>,
}

/// One line of a command that writes JSON Lines.
fn json_line(record: &impl Serialize) -> String {
    ascender_actors::model::to_json(&Envelope { ok: true, schema: SCHEMA, reply: Some(record), error: None })
}

pub fn main() -> ExitCode {
    let level = env::var("ASCENDER_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN);
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).init();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") => {
            let said = error.to_string();
            let message = said.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            return finish(Err(Fault::new(Code::Usage, message, "`ascender help COMMAND` shows the usage")), true);
        }
        Err(error) => error.exit(),
    };
    let terminal = Terminal::new(cli.json);
    let outcome = crate::node::handle(cli.request, &cli.directory, terminal.clone());
    terminal.finish();
    finish(outcome, cli.json)
}

fn finish(outcome: Result<Reply>, json: bool) -> ExitCode {
    let (fault, reply) = match outcome {
        Ok(reply) => (reply.shortfall(), Some(reply)),
        Err(fault) => (Some(fault), None),
    };
    let envelope = Envelope { ok: fault.is_none(), schema: SCHEMA, reply: reply.as_ref(), error: fault.as_ref() };
    let written = match &reply {
        _ if json => {
            serde_json::to_string(&envelope).map_err(io::Error::other).and_then(|line| writeln!(io::stdout(), "{line}"))
        }
        Some(reply) => write!(io::stdout(), "{}", printable(&text::render(reply))),
        None => Ok(()),
    };
    // A reader that has seen enough, such as `head`, is no failure.
    let unwritten = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    let fault = match (reply, fault, unwritten) {
        (Some(Reply::Sandboxed(command)), ..) if !json => return command.exit_status.into(),
        (_, Some(fault), _) if json => return fault.code.exit_status().into(),
        (_, Some(fault), _) => fault,
        (_, None, Some(error)) => Fault::io("write the reply", &error),
        (_, None, None) => return ExitCode::SUCCESS,
    };
    _ = writeln!(io::stderr(), "{}", printable(&format!("ascender: {}\n  hint: {}", fault.message, fault.hint)));
    fault.code.exit_status().into()
}
