use serde::{Deserialize, Serialize};

use super::{
    Advice, Attempt, Baseline, Branch, Change, ChangeId, Charge, CommitId, Confirmation, Digest, Effort, Ending,
    Errand, ExecutorId, Fault, Findings, GoalId, GoalSpec, InputId, Pause, Published, QuestionId, Replay, RunId, Stage,
    Tree, Verdict, Wait,
};

/// A setting that a command made: `["budget", "daily_calls"]`, `["executor", id]` or `["executor", id, key]`.
/// It replaces whatever was recorded at or under its path, and null only does that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub path: Vec<String>,
    pub value: serde_json::Value,
}

impl Recorded {
    pub fn add_to(self, all: &mut Vec<Self>) {
        all.retain(|old| !old.path.starts_with(&self.path));
        all.extend((!self.value.is_null()).then_some(self));
    }
}

/// What a person asks of the owner, by way of the inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Record {
        settings: Vec<Recorded>,
    },
    Ask {
        stage: Stage,
        text: String,
        tree: Tree,
    },
    /// `text` is all of `ascender.toml`.
    AcceptSettings {
        text: String,
    },
    ChooseBase {
        branch: Branch,
    },
    Pursue {
        spec: Box<GoalSpec>,
        branch: Branch,
        effort: Effort,
        rules: Digest,
        salt: u64,
    },
}

/// One fact in the ledger. They are grouped by the actor that records them; those that name no goal belong to the
/// job under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A process took over. Whatever the last one had under way is no longer running.
    OwnerStarted,

    // The inbox.
    InputTaken {
        id: InputId,
        input: Input,
    },
    InputQuarantined {
        id: InputId,
        why: String,
    },
    /// Its file is gone, so it cannot arrive again.
    InputCleared {
        id: InputId,
    },

    // The owner.
    InputHandled {
        id: InputId,
    },
    SettingsAccepted {
        text: String,
    },
    SettingRecorded {
        setting: Recorded,
    },
    QuestionAsked {
        question: QuestionId,
        stage: Stage,
        text: String,
        tree: Tree,
    },
    BaseChosen {
        branch: Branch,
    },
    GoalOpened {
        goal: GoalId,
        spec: Box<GoalSpec>,
        branch: Branch,
        salt: u64,
    },
    GoalReopened,
    JobStarted {
        goal: GoalId,
        effort: Effort,
        rules: Digest,
    },
    JobEnded {
        ending: Ending,
    },
    RunChosen {
        run: RunId,
    },

    // The portfolio.
    GenerationOpened {
        number: u32,
        parent: CommitId,
    },
    RunNominated {
        run: RunId,
    },
    /// One that is not `counted` was cut off by a change of parent or rules, and is made again.
    GenerationClosed {
        counted: bool,
    },

    // The router.
    RunOpened {
        run: RunId,
        number: u32,
    },
    CallReserved {
        errand: Errand,
        executor: ExecutorId,
        charged: bool,
    },
    /// All that the call may have cost so far. An estimate comes before each request, and the true figure after it.
    CallMetered {
        errand: Errand,
        charge: Charge,
    },
    CallEnded {
        run: RunId,
        attempt: Attempt,
    },
    /// The errand needs another call. This one stays charged if it `worked`.
    CallRefused {
        errand: Errand,
        worked: bool,
    },
    QuestionAnswered {
        question: QuestionId,
        answer: Result<Advice, Fault>,
    },
    ExecutorWaiting {
        executor: ExecutorId,
        wait: Wait,
    },
    ExecutorPaused {
        executor: ExecutorId,
        pause: Pause,
    },
    ExecutorReady {
        executor: ExecutorId,
    },

    // The verifier.
    ParentChecked {
        baseline: Baseline,
    },
    ChangeBlamed {
        change: ChangeId,
        reason: String,
    },
    RunScreened {
        run: RunId,
        findings: Findings,
    },
    ConfirmationStarted {
        run: RunId,
    },
    RunConfirmed {
        run: RunId,
        confirmation: Confirmation,
    },

    // The repository.
    LineUnmoved,
    LineMoved {
        replay: Replay,
    },
    LinePublished {
        published: Published,
    },
    ChangeMade {
        change: Box<Change>,
    },

    // Whichever actor holds the run or meets the obstacle.
    RunClosed {
        run: RunId,
        verdict: Verdict,
    },
    JobHeld {
        fault: Fault,
    },
}
