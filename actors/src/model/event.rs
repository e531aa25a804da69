use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Advice, Amendment, Announced, Archive, Attempt, Baseline, BenchId, Branch, Cause, Change, ChangeId, Charge,
    Charter, Collection, CommitId, Condition, Confirmation, ContextId, Contract, Decision, Digest, Elite, Ending,
    Entry, Errand, Evaluations, ExecutorId, Failure, Fault, Findings, FlakyTest, Gate, GateSummary, GoalId, GoalSpec,
    GoalStatus, Hypothesis, Input, InputId, Lease, Lesson, LessonId, Mark, Membership, Note, Offer, Pause, PeerId,
    Petition, Prior, ProposalId, Protocol, Published, Question, QuestionId, Ranking, Recorded, Replay, Rerun,
    ResidualId, Review, RunId, Score, Submission, Symptom, Tactic, TaskLease, Terms, Testimony, Time, Turn, Update,
    Variant, VariantId, Verdict, Version, Wait,
};

/// One fact in the ledger. They are grouped by the actor that records them; those that name no goal belong to the
/// job under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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

    /// The events before this one are what could be saved of a damaged ledger. Calls that it may have held are
    /// charged as if the caps had been reached.
    LedgerRecovered {
        why: String,
        presumed: Vec<(Time, u64, Charge)>,
    },

    /// A command has given its GPU back.
    GpuUsed {
        seconds: f64,
    },

    // Ascender itself.
    RuntimeStarted {
        runtime: Digest,
    },
    /// With no `runtime`, it is the one that is running.
    ControllerFaulted {
        symptom: Symptom,
        runtime: Option<Digest>,
    },
    RepairRaised {
        goal: GoalId,
        cause: Cause,
    },
    VersionMarked {
        version: Version,
    },
    /// The source checkout does not hold the commits of earlier changes to Ascender.
    SourceReplaced,
    UpdateRecorded {
        update: Update,
    },

    // The way in from other machines.
    Listening {
        addresses: Vec<String>,
    },
    /// `None` when its link has ended.
    PeerOffered {
        peer: PeerId,
        offer: Option<Offer>,
    },

    // The inbox.
    InputTaken {
        id: InputId,
        input: Input,
        /// `None` is whoever can write to the state's folder.
        by: Option<PeerId>,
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

    MembershipChanged {
        change: Membership,
    },
    BenchRegistered {
        bench: BenchId,
        protocol: Box<Protocol>,
        salt: u64,
    },
    /// The trial's goal and its line are forgotten.
    TrialScored {
        bench: BenchId,
        score: Score,
    },

    EvidenceAmended {
        amendment: Amendment,
    },
    OutcomeFrozen {
        goal: GoalId,
        contract: Box<Contract>,
        baseline: Prior,
    },

    /// `None` ends it.
    TaskLeased {
        goal: GoalId,
        lease: Option<TaskLease>,
    },
    SubmissionRecorded {
        submission: Box<Submission>,
    },
    RunReplayed {
        rerun: Box<Rerun>,
    },
    AuthorityLacked {
        goal: GoalId,
        decision: Decision,
    },
    ResidualClosed {
        residual: ResidualId,
        how: String,
        waived: bool,
    },

    // The observer.
    SourceCollected {
        collection: Box<Collection>,
    },
    /// Of windows, only those that are new.
    OutcomeHeard {
        goal: GoalId,
        testimony: Testimony,
    },
    OutcomeAssessed {
        goal: GoalId,
        turn: Turn,
    },
    Announced {
        announced: Announced,
    },

    // The portfolio.
    GenerationPlanned {
        hypotheses: Vec<String>,
    },
    GenerationOpened {
        parent: CommitId,
        tactic: Tactic,
    },
    VariantSpawned {
        goal: GoalId,
        variant: Variant,
    },
    VariantStopped {
        goal: GoalId,
        variant: VariantId,
    },
    PortfolioStopped {
        goal: GoalId,
    },
    NoteAdded {
        note: Note,
    },
    LessonApproved {
        lesson: Box<Lesson>,
    },
    LessonWithdrawn {
        lesson: LessonId,
    },
    CohortRanked {
        ranking: Ranking,
    },
    /// `tip` is the commit that its edits lie on.
    ArchiveRevised {
        tip: CommitId,
        archive: Vec<Elite>,
    },
    TurnsCriticised {
        critique: String,
    },
    /// `None` if the judge gave no valid answer.
    RunJudged {
        run: RunId,
        passed: Option<bool>,
    },
    RunReviewed {
        run: RunId,
        review: Review,
    },
    RunNominated {
        run: RunId,
    },
    /// One that is not `counted` was cut off by a change of parent or rules, and is made again.
    GenerationClosed {
        counted: bool,
    },

    // The Agora.
    AgoraRecorded {
        proposal: ProposalId,
        entry: Entry,
    },
    AgoraArchived {
        archive: Archive,
    },
    /// The cohort's oldest.
    PetitionHeard {
        refusal: Option<String>,
    },
    VariantPolled {
        variant: VariantId,
        votes: Vec<Petition>,
    },
    AgoraAdjourned,

    // The router.
    RunOpened {
        run: RunId,
        number: u32,
    },
    RunLeased {
        run: RunId,
        lease: Lease,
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
    /// For the job that had this turn.
    Measured {
        turn: u64,
        evaluations: Evaluations,
        readings: Vec<(String, f64)>,
    },
    /// All its gates again, the full ones too.
    RunGated {
        run: RunId,
        gates: Vec<GateSummary>,
        flaky: Vec<FlakyTest>,
        cleared: bool,
    },
    RunScreened {
        run: RunId,
        findings: Findings,
    },
    ConfirmationStarted {
        run: RunId,
    },
    /// Its gain is of no use, so the search learns nothing from its value.
    GuardrailBroken {
        run: RunId,
    },
    /// With no `residual`, the test is its own adversary's.
    CounterexampleTried {
        run: RunId,
        residual: Option<ResidualId>,
        holds: bool,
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

/// The events that an input leads to, and the id of what they make.
pub type Meaning = Result<(Vec<Event>, Option<String>), Fault>;

impl Event {
    /// An input that cannot be carried out is refused in its receipt, and changes nothing.
    pub fn handled(id: &InputId, meaning: Meaning) -> Vec<Self> {
        let (events, receipt) = match meaning {
            Ok((events, made)) => (events, Ok(made)),
            Err(fault) => (Vec::new(), Err(fault)),
        };
        [Self::InputHandled { id: id.clone(), receipt }].into_iter().chain(events).collect()
    }
}
