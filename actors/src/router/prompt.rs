//! What an executor is told: the goal, how it will be judged, and what has already failed.

use std::fmt::Write;

use crate::model::text::excerpt;
use crate::model::{
    Active, Baseline, Direction, GoalId, GoalSpec, Measure, Question, Result, Run, Setback, Stage, State, Tactic,
};
use crate::ports::Workshop;

/// Bytes of each log and each diff.
const EXCERPT: usize = 6_000;

/// The state's part of a prompt. The logs that it names are read later, off the actor.
pub struct Brief {
    spec: GoalSpec,
    baseline: Baseline,
    setbacks: Vec<Setback>,
    tactic: Tactic,
    number: u32,
    /// Whole sections that need nothing but the state.
    sections: String,
    locked: Vec<String>,
}

impl Brief {
    pub fn of(state: &State, Active { pursuit, cohort, baseline, .. }: Active, run: &Run) -> Self {
        let goal = &pursuit.goal;
        let critique = pursuit.job.climb.critique.as_deref().filter(|critique| !critique.is_empty());
        let sections = [
            goal.terms.success_measure.as_ref().map(|measure| format!("\nIt is met when: {measure}\n")),
            Some(guidance(state, Some(goal.id))),
            critique
                .map(|critique| format!("\n# What another model makes of the attempts so far\n\n{}", quoted(critique))),
        ];
        Self {
            spec: GoalSpec { gates: pursuit.own_gates(), ..goal.spec.clone() },
            baseline: baseline.clone(),
            setbacks: pursuit.setbacks.iter().cloned().collect(),
            tactic: cohort.tactic.clone(),
            number: run.number,
            sections: sections.into_iter().flatten().collect(),
            locked: state.locked_for(pursuit),
        }
    }

    pub fn write(&self, workshop: &Workshop) -> Result<String> {
        // Fixed text comes first: some agents take a leading `/word` for a command.
        let mut prompt =
            format!("Change this repository to meet the goal below.\n\n# Goal\n\n{}\n", self.spec.text.trim());
        if self.tactic.repairs {
            prompt += "\nThe last attempt is in place, and does not build. Fix its errors, and change nothing else.\n";
        } else if self.tactic.start.is_some() {
            prompt += "\nThe attempt that came nearest is already in place. Carry on from it.\n";
        }
        prompt += &self.sections;
        prompt += &intent(workshop);
        prompt += &self.judging(workshop);
        for gate in self.baseline.gates.iter().filter(|gate| !gate.passed) {
            if let Some(log) = workshop.artifacts.text(gate.log)? {
                _ = write!(prompt, "\n# Output of the gate `{}` before any change\n\n{}", gate.name, quoted(&log));
            }
        }
        if !self.setbacks.is_empty() {
            prompt += "\n# Earlier attempts\n\nThese were not accepted.\n";
        }
        for (index, setback) in self.setbacks.iter().enumerate() {
            _ = write!(prompt, "\n## Not kept: {}\n", setback.verdict.reason);
            if let Some(patch) = workshop.artifacts.text(setback.patch)? {
                _ = write!(prompt, "\nIts diff:\n\n{}", quoted(&patch));
            }
            let latest = index + 1 == self.setbacks.len();
            if let Some(log) = workshop.artifacts.text(setback.verdict.log.filter(|_| latest))? {
                _ = write!(prompt, "\nThe output:\n\n{}", quoted(&log));
            }
        }
        Ok(prompt)
    }

    fn judging(&self, workshop: &Workshop) -> String {
        let mut text = String::from(
            "\n# How the change is judged\n\nOnly the files that you leave count, and they are checked afresh, with no \
             network.\n- Leave existing tests, test settings, CI files and measuring scripts as they are. New tests are \
             welcome.\n",
        );
        let scope = &workshop.rules.scope;
        for (rule, globs) in [
            ("Change only", &scope.allow),
            ("Do not change", &scope.protect),
            ("Earlier steps have settled", &self.locked),
        ] {
            if !globs.is_empty() {
                _ = writeln!(text, "- {rule}: {}", globs.join(", "));
            }
        }
        for (gate, own) in workshop.rules.gates_for(&self.spec.gates) {
            _ = match (gate.hidden, own) {
                (true, _) => writeln!(text, "- A hidden check, `{}`, is run too.", gate.name),
                (false, true) => writeln!(text, "- This must pass: {}", gate.run),
                (false, false) => writeln!(text, "- What passes now must still pass in: {}", gate.run),
            };
        }
        if let Some((metric, reference)) = self.spec.metric.as_ref().zip(self.baseline.metric.as_ref()) {
            let way = if metric.better() == Direction::Max { "Raise" } else { "Lower" };
            let what = match (metric.measure, &metric.score) {
                (Measure::Time, _) => "the running time of",
                (Measure::Memory, _) => "the peak memory of",
                (Measure::Output, Some(_)) => "a hidden scorer's verdict on the output of",
                (Measure::Output, None) => "the value printed by",
            };
            let now = metric.measure.show(reference.value());
            _ = writeln!(text, "- {way} `{}`, now {now}. It is {what}: {}", metric.name, metric.run);
        }
        if self.tactic.size > 1 {
            let (number, of) = (self.number, self.tactic.size);
            _ = writeln!(
                text,
                "- Yours is attempt {number} of {of}, made side by side: take your idea number {number}."
            );
        }
        text
    }
}

pub fn question(Question { stage, text, .. }: &Question, state: &State, workshop: &Workshop) -> String {
    let task = match stage {
        Stage::Discovery => "Propose the work on it that is most worth doing",
        Stage::Planning => "Plan how to meet the goal below",
        Stage::Evaluation | Stage::Mutation => "Judge whether the statement below holds for it",
    };
    let schema = stage.schema().unwrap_or_default();
    let opening = format!("Read this repository, and change nothing. {task}.\n\n# The request\n\n{}\n", text.trim());
    let background = guidance(state, state.pursuit().map(|pursuit| pursuit.goal.id)) + &intent(workshop);
    format!("{opening}{background}\n# Your answer\n\nEnd with one JSON object that fits this schema:\n\n{schema}\n")
}

/// The owner's latest words, read afresh for every call so that they reach the very next turn.
fn guidance(state: &State, goal: Option<GoalId>) -> String {
    let relevant = state.contexts.iter().filter(|context| context.goal.is_none() || context.goal == goal);
    let mut latest: Vec<_> = relevant.rev().take(8).map(|context| format!("{}\n", quoted(&context.text))).collect();
    latest.reverse();
    if latest.is_empty() {
        String::new()
    } else {
        format!("\n# In the owner's own words, newest last\n\n{}", latest.concat())
    }
}

fn intent(workshop: &Workshop) -> String {
    workshop
        .rules
        .intent
        .iter()
        .map(|intent| format!("\n# What the project is aiming for\n\n{}\n", intent.trim()))
        .collect()
}

/// Indented, so that nothing in it can pass for a heading of ours.
fn quoted(text: &str) -> String {
    excerpt(text, EXCERPT).lines().flat_map(|line| ["    ", line, "\n"]).collect()
}
