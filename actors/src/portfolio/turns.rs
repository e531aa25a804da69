//! How the next generation goes about it, and the opinions that are sought on the way. An opinion can turn a
//! candidate down or advise the next one. It never passes one that a gate has failed.

use crate::model::text::{excerpt, headline};
use crate::model::{
    Active, Advice, Code, Decision, Event, Fault, Judgement, Line, Opinion, Purpose, Pursuit, Question, Roster, Run,
    Stage, State, Status, Tactic, Time, Verdict,
};
use crate::router::{Choice, Wish, choose};

/// Turns without progress after which each rung is climbed.
const WIDEN_AFTER: u32 = 2;
const CRITIC_AFTER: u32 = 3;
const STRONGER_AFTER: u32 = 4;
const WIDE: u32 = 3;

pub struct Counsel<'a> {
    pub state: &'a State,
    pub roster: &'a Roster,
    pub now: Time,
}

impl Counsel<'_> {
    /// A stage that no executor can serve is left out.
    fn can_serve(&self, pursuit: &Pursuit, stage: Stage) -> bool {
        let wish = Wish { only: pursuit.job.charter.executor.clone(), ..Wish::to(stage) };
        !matches!(choose(self.roster, self.state, &wish, self.now).0, Choice::Never(_))
    }

    /// Turns the answers that the portfolio asked for into their effects.
    pub fn hear(&self, pursuit: &Pursuit) -> Option<Vec<Event>> {
        self.state.questions.iter().find_map(|(id, question)| {
            let judgement = match question.answer.as_ref()? {
                Ok(Advice::Evaluation(judgement)) => Some(judgement),
                _ => None,
            };
            let effects = match (question.purpose, judgement) {
                (Purpose::Critique(goal), _) if goal == pursuit.goal.id => {
                    vec![Event::TurnsCriticised {
                        critique: judgement.map(|it| excerpt(&it.summary, 4_000).into()).unwrap_or_default(),
                    }]
                }
                (Purpose::Judge(goal, run), Some(Judgement { verdict: Opinion::Fail, summary }))
                    if goal == pursuit.goal.id =>
                {
                    let verdict = Verdict::new(
                        Status::Rejected,
                        format!("a judge found the success measure unmet: {}", headline(summary, 400)),
                    );
                    vec![Event::RunJudged { run, passed: Some(false) }, Event::RunClosed { run, verdict }]
                }
                (Purpose::Judge(goal, run), _) if goal == pursuit.goal.id => {
                    vec![Event::RunJudged { run, passed: judgement.map(|_| true) }]
                }
                _ => return None,
            };
            Some([Event::QuestionClosed { question: *id }].into_iter().chain(effects).collect())
        })
    }

    /// A question that should be answered before the next generation, or else that generation.
    pub fn next(&self, pursuit @ Pursuit { goal, job, .. }: &Pursuit, line: &Line) -> Event {
        let (effort, climb, by_turns) = (job.charter.effort, &job.climb, goal.spec.metric.is_none());
        let may_split = self.state.may_split(pursuit);
        let wants_plan = goal.spec.gates.is_empty() || (may_split && pursuit.failure.is_some());
        if by_turns && effort.plans && !pursuit.planned && wants_plan && self.can_serve(pursuit, Stage::Planning) {
            return Question::ask(
                Purpose::Plan(goal.id),
                Stage::Planning,
                plan_request(pursuit, may_split),
                line.tree(),
            );
        }
        // No turn could change this, so none is paid for.
        let unchecked = by_turns && self.state.baseline().is_some_and(|baseline| !baseline.falls_short());
        if let Some(decision) = self.roster.policy.authority.withholds(unchecked.then_some(Decision::UncheckedChanges))
        {
            let message =
                format!("no gate of its own fails now, and the decision `{decision}` is reserved to the owner");
            return Event::JobHeld {
                fault: Fault::new(Code::Reserved, message, "give the goal a gate that fails now"),
            };
        }
        let stalled = if by_turns && effort.escalates { climb.stalled } else { 0 };
        // More of the same is no cure for an executor that gives nothing to judge.
        let rejections = if job.tally.contains_key(&Status::Rejected) { stalled } else { 0 };
        let best = climb.best.map(|(candidate, _)| candidate).filter(|_| by_turns);
        if rejections >= CRITIC_AFTER && climb.critique.is_none() && self.can_serve(pursuit, Stage::Evaluation) {
            let tree = best.map_or(line.tree(), |best| line.tree().with(best));
            return Question::ask(Purpose::Critique(goal.id), Stage::Evaluation, critique_request(pursuit), tree);
        }
        let tactic = match climb.broken.filter(|_| by_turns && effort.escalates) {
            Some(broken) => Tactic { size: 1, start: Some(broken), repairs: true, outdo: None },
            None => Tactic {
                size: if rejections >= WIDEN_AFTER { effort.candidates.max(WIDE) } else { effort.candidates },
                start: best,
                repairs: false,
                outdo: climb.last_executor.clone().filter(|_| stalled >= STRONGER_AFTER),
            },
        };
        Event::GenerationOpened { number: job.generations + 1, parent: line.tip.clone(), tactic }
    }

    /// The question for a judge, if the run needs one before it is nominated.
    pub fn judge(&self, Active { pursuit, line, .. }: Active, run: &Run) -> Option<Event> {
        let measure = pursuit
            .goal
            .terms
            .success_measure
            .as_ref()
            .filter(|_| run.judged.is_none() && self.can_serve(pursuit, Stage::Evaluation))?;
        let candidate = run.candidate()?;
        let files: Vec<_> = candidate.files.iter().map(|file| file.path.as_str()).collect();
        let text = format!(
            "The statement: {measure}\n\nThese files were just changed to make it hold: {}. Trust the code, not its comments.",
            files.join(", ")
        );
        Some(Question::ask(
            Purpose::Judge(pursuit.goal.id, run.id),
            Stage::Evaluation,
            text,
            line.tree().with(candidate.digest),
        ))
    }
}

fn plan_request(Pursuit { goal, .. }: &Pursuit, may_split: bool) -> String {
    let measure =
        goal.terms.success_measure.as_ref().map(|measure| format!("\n\nIt is met when: {measure}")).unwrap_or_default();
    let steps = if may_split { "Give one step, unless the goal is too big for one change." } else { "Give one step." };
    let gate = if goal.spec.gates.is_empty() {
        "Write a gate for the whole goal; it is frozen before the work starts."
    } else {
        "Leave the gate empty."
    };
    format!("{}{measure}\n\n{steps} {gate}", goal.spec.text)
}

fn critique_request(Pursuit { goal, setbacks, .. }: &Pursuit) -> String {
    let failures: String = setbacks.iter().map(|setback| format!("- {}\n", setback.verdict.reason)).collect();
    format!(
        "The statement: this goal is met: {}\n\nAttempts at it keep failing:\n{failures}\nIn your summary, say what they are \
         getting wrong and what to try instead.",
        goal.spec.text
    )
}
