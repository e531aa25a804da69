//! Replies for outside agents.

use std::fmt::Write;

use ascender_actors::model::text::{counted, headline};

use super::{block, joined, table};
use crate::node::reply::{Board, Guidance, Leased, Place, TaskEntry, TaskFiles};

pub fn offers(page: &mut String, tasks: &[TaskEntry]) {
    if tasks.is_empty() {
        return say!(page, "No goal is free.");
    }
    table(
        page,
        ["goal", "metric", "text"],
        tasks.iter().map(|it| [it.goal.to_string(), joined(it.metric.as_slice()), headline(&it.text, 100)]),
    );
}

pub fn leased(page: &mut String, Leased { token, goal, expires, brief, .. }: &Leased) {
    say!(page, "{goal} is yours until {expires}, under the token {token}. `ascender task heartbeat {token}` keeps it.");
    brief.iter().for_each(|brief| say!(page, "\n{}", brief.trim_end()));
}

pub fn files(page: &mut String, TaskFiles { paths, contents }: &TaskFiles) {
    if contents.is_empty() {
        paths.iter().for_each(|path| say!(page, "{path}"));
    }
    for (path, content) in contents {
        if contents.len() > 1 {
            say!(page, "==> {path} <==");
        }
        page.push_str(content.as_deref().unwrap_or("(not text)\n"));
    }
}

pub fn board(page: &mut String, Board { goal, metric, measure, rounds, places, left_out }: &Board) {
    if places.is_empty() {
        return say!(page, "{goal} has no verified submission to rank.");
    }
    say!(
        page,
        "{goal}, by `{metric}`, on {}. Those that share a rank cannot be told apart.",
        counted(*rounds, "fresh round")
    );
    let row = |it: &Place| {
        let is_tied = places.iter().filter(|other| other.rank == it.rank).count() > 1;
        [
            it.rank.map_or("-".into(), |rank| format!("{rank}{}", if is_tied { "=" } else { "" })),
            it.submission.to_string(),
            it.by.to_string(),
            it.value.map_or("no value".into(), |value| measure.show(value)),
            it.range.map(|(low, high)| format!("{} to {}", measure.show(low), measure.show(high))).unwrap_or_default(),
            it.change.map(String::from).unwrap_or_default(),
        ]
    };
    table(page, ["rank", "submission", "by", "median", "range", "change"], places.iter().map(row));
    if *left_out > 0 {
        say!(page, "Left out: {left_out} more, older or no longer kept.");
    }
}

pub fn guidance(page: &mut String, Guidance { next, rules }: &Guidance) {
    let step = |it: &crate::node::reply::NextStep| {
        it.command.as_ref().map_or(format!("- {}\n", it.why), |command| format!("- {command}\n    {}\n", it.why))
    };
    block(page, "Next", &next.iter().map(step).collect::<String>());
    block(page, "Rules", &rules.iter().map(|rule| format!("- {rule}\n")).collect::<String>());
    *page = page.trim_start().into();
}
