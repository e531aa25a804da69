//! Replies about goals, changes and settings.

use ascender_actors::agenda::Entry;
use ascender_actors::model::{
    Branch, Change, Context, Cycle, ExecutorId, Failure, Fault, GateSummary, Goal, GoalId, GoalSpec, GoalStatus,
    Hypothesis, InputId, Role, Terms,
};
use ascender_actors::outcomes::Assessment;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Handover;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Acknowledged {
    pub id: Option<String>,
    /// It is safely in the inbox, and the owner has not taken it yet.
    pub queued: bool,
    pub owner_running: bool,
    /// An owner that chooses its own goals is running.
    pub attended: bool,
    /// Of the goal that the input was about.
    pub status: Option<GoalStatus>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Stopped {
    pub handover: Option<Handover>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Planned {
    /// `None` where a running owner makes the assessments.
    pub cycle: Option<Cycle>,
    pub agenda: Vec<Forecast>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GoalEntry {
    pub id: String,
    pub status: String,
    #[serde(flatten)]
    pub spec: GoalSpec,
    #[serde(flatten)]
    pub terms: Terms,
    pub branch: Branch,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GoalDetail {
    #[serde(flatten)]
    pub goal: Goal,
    /// While it is not finished.
    pub forecast: Option<Forecast>,
    pub failure: Option<Failure>,
    pub written_gate: Option<String>,
    pub steps: Vec<GoalId>,
    pub setbacks: Vec<String>,
    pub outcome: Option<Assessment>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Forecast {
    #[serde(flatten)]
    pub entry: Entry,
    pub text: String,
    /// From now, at best and at worst. `None` where only a person can remove its obstacle.
    pub hours: Option<(f64, f64)>,
    pub basis: Option<&'static str>,
    pub confidence: Option<f64>,
    /// It may miss its deadline.
    pub at_risk: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Contexts {
    pub contexts: Vec<Context>,
    pub derived: Vec<Hypothesis>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct InboxEntry {
    pub id: InputId,
    pub status: &'static str,
    pub detail: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CommandEntry {
    pub name: String,
    pub kind: CommandKind,
    pub about: String,
    /// It can change the ledger, the checkout or another file.
    pub writes: bool,
    /// It can call a model.
    pub spends: bool,
    /// It can use the network, even without `--remote`.
    pub network: bool,
    /// The titles, in its schema, of the shapes that it answers with.
    pub replies: Vec<&'static str>,
    /// For `schema show`.
    pub output_schema: String,
    /// Whether `mcp` offers it, under which name, and to whom.
    pub mcp: bool,
    pub tool: Option<String>,
    pub tool_roles: Vec<Role>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    /// It works by itself, whether or not an owner runs.
    Immediate,
    /// It goes through the inbox: to the running owner, or at once when there is none.
    Queued,
    /// It hands its goal to an autonomous owner, and is the owner when there is none.
    Attaches,
    /// It needs to be the only owner.
    Owner,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Applied {
    /// As they now stand.
    pub changes: Vec<Change>,
    /// A reverted change is still on `ascender/accepted`, until the running owner has replayed and gated the rest.
    pub leaving: bool,
    #[serde(skip)]
    pub shortfall: Option<Fault>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub change: Change,
    pub goal_text: String,
    pub executor: ExecutorId,
    /// An executor's own words.
    pub account: Option<String>,
    pub grounds: String,
    pub gates: Vec<GateSummary>,
    pub diff: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    pub value: Value,
    pub source: String,
    pub kind: String,
    pub meaning: String,
    /// Weakest first.
    pub layers: Vec<Layer>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Layer {
    pub source: String,
    pub value: Value,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PolicyEntry {
    pub name: String,
    pub value: Value,
    pub meaning: String,
}
