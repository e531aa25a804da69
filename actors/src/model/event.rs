use serde::{Deserialize, Serialize};

use super::{
    Advice, Attempt, Baseline, Branch, Change, ChangeId, Charge, Charter, CommitId, Condition, Confirmation, ContextId,
    Ending, Errand, ExecutorId, Failure, Fault, Findings, Gate, GoalId, GoalSpec, GoalStatus, Hypothesis, Input,
    InputId, Mark, Pause, Published, Question, QuestionId, Recorded, Replay, RunId, Tactic, Terms, Verdict, Wait,
};

/// One fact in the ledger. They are grouped by the actor that records them; those that name no goal belong to the
/// job under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A process took over. Whatever the last one had under way is no longer running.
    OwnerStarted {
        autonomous: bool,
    },
    /// A fault stopped an autonomous owner's actors, and it started them again.
    OwnerBlocked {
        failure: Failure,
    },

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
    /// With the id of what it made, or why it was refused.
    InputHandled {
        id: InputId,
        receipt: Result<Option<String>, Fault>,
    },
    SettingsAccepted {
        text: String,
    },
    SettingRecorded {
        setting: Recorded,
    },
    BaseChosen {
        branch: Branch,
    },
    ContextAdded {
        id: ContextId,
        text: String,
        source: String,
        goal: Option<GoalId>,
    },
    ScopeWeighed {
        scope: String,
        weight: f64,
    },
    DiscoveryForced,
    DiscoveryFailed {
        failure: Failure,
    },
    DiscoveryEnded {
        found: usize,
        hypotheses: Vec<Hypothesis>,
    },
    GoalOpened {
        goal: GoalId,
        spec: Box<GoalSpec>,
        terms: Box<Terms>,
        branch: Branch,
        salt: u64,
    },
    GoalMoved {
        goal: GoalId,
        branch: Branch,
    },
    GoalRevised {
        goal: GoalId,
        terms: Box<Terms>,
    },
    GoalMarked {
        goal: GoalId,
        status: GoalStatus,
    },
    /// `None` lets it be tried at once.
    GoalSetBack {
        goal: GoalId,
        failure: Option<Failure>,
    },
    GoalPlanned {
        gate: Option<Gate>,
    },
    JobRequested {
        goal: GoalId,
        charter: Charter,
    },
    JobStarted {
        goal: GoalId,
        charter: Charter,
    },
    /// A job with no goal, which only brings the line up to date.
    SurveyStarted {
        branch: Branch,
        charter: Charter,
    },
    JobEnded {
        ending: Ending,
    },
    RunChosen {
        run: RunId,
    },
    /// Written when the reason changes, and otherwise as a heartbeat.
    Rested {
        condition: Condition,
        why: String,
    },

    // The portfolio.
    GenerationOpened {
        number: u32,
        parent: CommitId,
        tactic: Tactic,
    },
    TurnsCriticised {
        critique: String,
    },
    /// `None` if the judge gave no valid answer.
    RunJudged {
        run: RunId,
        passed: Option<bool>,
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
    /// The gate that an executor wrote does not fail on the parent as a test should.
    GateDiscarded {
        why: String,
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

    // Whichever actor holds the thing or meets the obstacle.
    /// It is given its id as it is recorded.
    QuestionAsked {
        question: Box<Question>,
    },
    QuestionClosed {
        question: QuestionId,
    },
    ChangeMarked {
        change: Box<Change>,
        mark: Mark,
    },
    RunClosed {
        run: RunId,
        verdict: Verdict,
    },
    JobHeld {
        fault: Fault,
    },
}
