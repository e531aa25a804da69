//! A dry run, and a pull request.

use std::fmt::Write;

use ascender_actors::model::text::{counted, headline};
use ascender_actors::model::{Gate, GateTier};

use super::executors::{billing, budget};
use super::{block, joined};
use crate::node::reply::{Publication, Rehearsal};

pub fn rehearsal(page: &mut String, found: &Rehearsal) {
    let each = counted(found.candidates, "candidate");
    say!(
        page,
        "{}\nUp to {} of {each}. Nothing has been run.",
        headline(&found.text, 200),
        counted(found.generations, if found.metric.is_some() { "generation" } else { "turn" })
    );
    let gate = |gate: &Gate| {
        let notes = [
            gate.folder.as_ref().map(|folder| format!("in {folder}")),
            (!gate.paths.is_empty()).then(|| format!("for {}", gate.paths.join(", "))),
            (gate.tier == GateTier::Full).then(|| "before acceptance".into()),
            gate.hidden.then(|| "hidden".into()),
        ];
        let (notes, run) = (notes.into_iter().flatten().map(|note| format!("; {note}")), gate.run.to_string());
        let name = if gate.name == run { String::new() } else { format!("{}: ", gate.name) };
        format!("{name}{run}{}\n", notes.collect::<String>())
    };
    let lists = [
        ("Set-up, with the network", found.setup.iter().map(ToString::to_string).collect()),
        ("Services", found.services.join("\n")),
        ("What passes in these must still pass", found.gates.iter().map(gate).collect()),
        ("These must pass", found.own_gates.iter().map(gate).collect()),
        ("Measured", found.metric.iter().map(|it| format!("{}: {}", it.name, it.run)).collect()),
        ("Executors", found.executors.iter().map(|it| format!("{}: {}\n", it.id, billing(it))).collect::<String>()),
    ];
    lists.iter().filter(|(_, body)| !body.is_empty()).for_each(|(title, body)| block(page, title, body));
    say!(page);
    budget(page, &found.budget);
}

pub fn publication(page: &mut String, Publication { changes, branch, address, failed_checks, goal, .. }: &Publication) {
    say!(page, "Pushed {} to {branch}: {address}", joined(changes));
    match (failed_checks.as_deref(), goal) {
        (Some([]), _) => say!(page, "Its checks pass."),
        (_, Some(goal)) => say!(page, "{goal} is to mend what fails."),
        _ => {}
    }
}
