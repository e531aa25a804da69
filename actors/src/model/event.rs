use serde::{Deserialize, Serialize};

use super::{
    Attempt, Baseline, Branch, Change, ChangeId, CommitId, Confirmation, Digest, Effort, Ending, ExecutorId, Fault,
    Findings, GoalId, GoalSpec, InputId, Published, Replay, RunId, Time, Verdict,
};

/// What a person asks of the owner, by way of the inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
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
        run: RunId,
        executor: ExecutorId,
        charged: bool,
    },
    CallEnded {
        run: RunId,
        attempt: Attempt,
    },
    ExecutorBusy {
        run: RunId,
        executor: ExecutorId,
        why: String,
        until: Time,
    },
    ExecutorUnfit {
        run: RunId,
        executor: ExecutorId,
        fault: Fault,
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
