//! `commands`: how each command stands to a running owner.

use clap::{Command, Subcommand};

use super::reply::{CommandEntry, CommandKind};
use super::request::Request;

pub(super) fn list() -> Vec<CommandEntry> {
    let root = Request::augment_subcommands(Command::new(""));
    let entry = |name: String, command: &Command| CommandEntry {
        kind: kind(&name),
        name,
        about: command.get_about().map(ToString::to_string).unwrap_or_default(),
    };
    let leaves = |command: &Command| match command.has_subcommands() {
        true => command
            .get_subcommands()
            .map(|leaf| entry(format!("{} {}", command.get_name(), leaf.get_name()), leaf))
            .collect(),
        false => vec![entry(command.get_name().into(), command)],
    };
    root.get_subcommands().flat_map(leaves).collect()
}

fn kind(name: &str) -> CommandKind {
    const READS: &str = "list show status inspect forecast get explain run commands verify preflight feedback rank agora-show events discover join broker history export vitals dashboard";
    match name {
        "deliver" | "optimize" => CommandKind::Attaches,
        "portfolio autonomous" | "portfolio auto" | "portfolio next" | "portfolio launch" => CommandKind::Attaches,
        "autonomous" | "executor ask" | "bench paired" | "ledger recover" => CommandKind::Owner,
        "portfolio cohort" | "portfolio run-cohort" | "portfolio select" => CommandKind::Owner,
        "outcome verify" => CommandKind::Queued,
        "check" | "doctor" | "sandbox" | "demo" | "plan" => CommandKind::Immediate,
        _ if name.rsplit(' ').next().is_some_and(|verb| READS.split(' ').any(|read| read == verb)) => {
            CommandKind::Immediate
        }
        _ => CommandKind::Queued,
    }
}
