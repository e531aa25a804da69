//! Other machines, for people.

use std::fmt::Write;

use ascender_actors::model::text::word;

use super::table;
use crate::node::reply::{Found, Joined, PeerEntry, Peers};

pub fn joined(page: &mut String, Joined { name, id, role, address }: &Joined) {
    say!(page, "Joined the owner at {address} as the {role} {id}.\nNext: `ascender --remote {name} check`");
}

pub fn list(page: &mut String, Peers { peers, tickets, listening }: &Peers) {
    let row = |it: &PeerEntry| {
        let quota = it.quota.map(|quota| format!(", {quota} a day")).unwrap_or_default();
        let slots = if it.role.works() { format!("{} of {}{quota}", it.runs.len(), it.slots) } else { String::new() };
        [
            it.id.to_string(),
            it.role.to_string(),
            word(it.status),
            it.name.clone(),
            slots,
            it.labels.join(", "),
            format!("{:.12}", it.key),
        ]
    };
    table(page, ["peer", "role", "status", "name", "runs", "labels", "key"], peers.iter().map(row));
    if !tickets.is_empty() {
        say!(page);
        table(
            page,
            ["ticket", "role", "uses left", "expires"],
            tickets
                .iter()
                .map(|it| [it.id.to_string(), it.role.to_string(), it.uses.to_string(), it.expires.to_string()]),
        );
    }
    match &listening[..] {
        [] => say!(page, "\nNo owner is listening."),
        addresses => say!(page, "\nListening on {}.", addresses.join(", ")),
    }
}

pub fn owners(page: &mut String, owners: &[Found]) {
    if owners.is_empty() {
        return say!(page, "No owner advertises on this network. Joining by a ticket's address still works.");
    }
    table(
        page,
        ["owner's key", "addresses"],
        owners.iter().map(|it| [it.key.to_string(), super::joined(&it.addresses)]),
    );
}
