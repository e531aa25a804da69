//! `portfolio`: generations one at a time, for good, or by hand. Each is a job on the one pipeline.

mod agora;
mod preflight;
mod views;

use std::path::Path;
use std::time::Duration;

use ascender_actors::Autonomy;
use ascender_actors::model::text::{counted, headline, printable, word};
use ascender_actors::model::{
    Allowance, Code, CommandLine, Control, Effort, Fault, GoalId, GoalSpec, Handling, Input, Lesson, LessonId,
    NoteKind, PortfolioMode, Pursuit, Result, State, VariantId,
};
use ascender_actors::ports::Clock;

use super::Node;
use super::job::{Commission, USUAL_CANDIDATES, metric, plain_text, usage, usual_jobs};
use super::lineup::Selection;
use super::reply::{CohortStep, Controlled, Reply, Stopped};
use super::request::{
    Drive, Entry, Means, NewCohort, NewLesson, Pace, PortfolioRequest, Remark, RunCohort, Spawn, Which, Yardstick,
};
use super::session::{Receipt, SystemClock};
use crate::settings::{Settings, Source};

/// Between assessments while a standing goal is dormant.
const INTERVAL: Duration = Duration::from_secs(30);

impl Node {
    pub(super) fn portfolio(&self, request: PortfolioRequest, directory: &Path) -> Result<Reply> {
        match request {
            PortfolioRequest::Autonomous(drive) => self.drive(drive, false),
            PortfolioRequest::Auto(drive) => self.drive(drive, true),
            PortfolioRequest::Next(entry) => self.generations(entry, |pursuit| done(pursuit) + 1, false),
            PortfolioRequest::Preflight(entry) => self.preflight(&entry).map(Reply::Doctor),
            PortfolioRequest::Launch(entry) => match Reply::Doctor(self.preflight(&entry)?) {
                findings if findings.shortfall().is_some() => Ok(findings),
                _ => self.supervise(entry),
            },
            PortfolioRequest::Feedback(which) => self.feedback(which).map(|it| Reply::Feedback(it.into())),
            PortfolioRequest::Status => self.portfolio_status().map(|it| Reply::Portfolio(it.into())),
            PortfolioRequest::Explain(past) => self.generation(past).map(|it| Reply::Generation(it.into())),
            PortfolioRequest::Rank(past) => self.generation(past).map(|mut generation| {
                generation.variants.sort_by_key(|variant| variant.rank.unwrap_or(usize::MAX));
                Reply::Ranking(generation.into())
            }),
            PortfolioRequest::Verify => self.verify_seals().map(Reply::Sealed),
            PortfolioRequest::Stop { variant: Some(variant), .. } => {
                self.control(Control::StopVariant(variant), "Stopped")
            }
            PortfolioRequest::Stop { which, .. } => {
                self.control(Control::Stop(searched(&self.state()?, which)?.goal.id), "Stopped")
            }
            PortfolioRequest::Policy { mode: Some(mode) } => {
                Ok(Reply::Policies { policies: self.set_policy("portfolio", &word(mode))? })
            }
            PortfolioRequest::Policy { mode: None } => Ok(Reply::Policies {
                policies: self.policies()?.into_iter().filter(|it| it.name == "portfolio").collect(),
            }),
            PortfolioRequest::Cohort(request) => self.create_cohort(request, directory),
            PortfolioRequest::Spawn(Spawn { hypothesis, which, parent, lessons, decisions }) => {
                let (goal, hypothesis) = (searched(&self.state()?, which)?.goal.id, self.text(hypothesis)?);
                self.control(Control::Spawn { goal, hypothesis, parent, lessons, decisions }, "Spawned")
            }
            PortfolioRequest::RunCohort(RunCohort { which, executor, pace, command }) => {
                let selection = match (executor, &command[..]) {
                    (Some(id), _) => Selection::Only(id),
                    (_, []) => Selection::ForJob { measured: true },
                    (_, _) => Selection::Command(CommandLine::of_words(command)),
                };
                self.take_step(which, pace, selection, Handling::Run)
            }
            PortfolioRequest::Select { variant, which, pace } => {
                self.take_step(which, pace, Selection::ForJob { measured: true }, Handling::Select(variant))
            }
            PortfolioRequest::Record(remark) => self.note(remark, NoteKind::Observation),
            PortfolioRequest::Review(remark) => self.note(remark, NoteKind::Review),
            PortfolioRequest::Lesson(request) => self.lesson(request),
            PortfolioRequest::Agora(request) => self.agora(request),
        }
    }

    fn drive(&self, Drive { entry, cycles }: Drive, heeds_the_gate: bool) -> Result<Reply> {
        match cycles.0 {
            Some(cycles) => self.generations(entry, |_| cycles.min(u32::MAX.into()) as u32, heeds_the_gate),
            None => self.supervise(entry),
        }
    }

    fn generations(
        &self,
        entry: Entry,
        count: impl Fn(Option<&Pursuit>) -> u32,
        heeds_the_gate: bool,
    ) -> Result<Reply> {
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let (spec, known) = self.subject(&state, &settings, &entry)?;
        if done(known) >= count(known) {
            let done = counted(done(known), "generation");
            self.console.notice(&format!("this finishes a job that has run {done} already; run it again for more"));
        }
        let adaptive = heeds_the_gate && settings.portfolio.mode == PortfolioMode::Adaptive;
        let effort = Effort { adaptive, ..entry.contest.pace.effort(count(known), size(&entry, known)) };
        let commission = Commission {
            selection: entry.contest.means.selection(&spec)?,
            labels: entry.contest.means.labels,
            spec,
            effort,
            by_hand: None,
        };
        self.pursue(&settings, commission).map(|job| Reply::Job(job.into()))
    }

    /// An owner that is running takes the goal among its others. Otherwise this becomes an owner for that goal alone.
    fn supervise(&self, entry: Entry) -> Result<Reply> {
        if entry.contest.pace.evaluations.is_some() {
            return Err(usage(
                "--evaluations is for a job that ends",
                "pass `--cycles N` to `ascender portfolio auto` as well",
            ));
        }
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let (spec, known) = self.subject(&state, &settings, &entry)?;
        if let Some(Pursuit { job, .. }) = known.filter(|it| it.job.charter.by_hand.is_some())
            && let Some(open) = &job.cohort
        {
            let hint = "finish it with `ascender portfolio select` or `next`, or end it with `ascender portfolio stop`";
            return Err(Fault::new(Code::OutOfOrder, format!("{} is being run by hand", open.generation.id), hint));
        }
        let (selection, branch) = (entry.contest.means.selection(&spec)?, self.base_branch(&state)?);
        let attaches = state.autonomous && matches!(selection, Selection::ForJob { .. }) && self.owner_is_running()?;
        if !attaches {
            drop(self.become_owner()?);
        }
        let input = Input::Supervise {
            spec: spec.into(),
            branch,
            candidates: size(&entry, known),
            labels: entry.contest.means.labels.clone(),
            salt: SystemClock.random(),
        };
        let acknowledged = self.acknowledge(&input, None)?;
        let Some(goal) = acknowledged.id.as_ref().and_then(|id| id.parse().ok()).filter(|_| !attaches) else {
            return Ok(Reply::Acknowledged(acknowledged));
        };
        let (console, jobs) = (self.console.clone(), entry.contest.pace.jobs.unwrap_or_else(usual_jobs));
        let autonomy = Autonomy::new(None, INTERVAL, Some(jobs), Some(goal), move |cycle| console.cycle(cycle));
        let state = self.run_cycles(autonomy, selection, false, None)?;
        Ok(Reply::Stopped(Stopped { handover: self.handover(&state, state.base.as_ref())? }))
    }

    fn subject<'a>(
        &self,
        state: &'a State,
        settings: &Settings,
        entry: &Entry,
    ) -> Result<(GoalSpec, Option<&'a Pursuit>)> {
        let Entry { text, goal, contest } = entry;
        self.spec(state, settings, (text.clone(), *goal), &contest.yardstick, &contest.means)
    }

    /// With no words it is a goal that is there already, or else one to improve the only metric.
    fn spec<'a>(
        &self,
        state: &'a State,
        settings: &Settings,
        (text, goal): (Option<String>, Option<GoalId>),
        yardstick: &Yardstick,
        means: &Means,
    ) -> Result<(GoalSpec, Option<&'a Pursuit>)> {
        let described =
            text.is_some() || yardstick.metric.is_some() || yardstick.run.is_some() || !means.gates.is_empty();
        match searched(state, Which { goal }) {
            Ok(known) if !described => return Ok((self.on_this_branch(state, known)?, Some(known))),
            Err(fault) if goal.is_some() => return Err(fault),
            _ => {}
        }
        let metric = metric(yardstick, settings)?;
        let text = text.map_or(Ok(format!("Improve {}", metric.name)), |text| self.text(text))?;
        let spec = means.goal(text, Some(metric), settings)?;
        let known = state.goal_for(&spec, &self.base_branch(state)?);
        Ok((spec, known))
    }

    /// On another branch the same words would be another goal.
    fn on_this_branch(&self, state: &State, Pursuit { goal, .. }: &Pursuit) -> Result<GoalSpec> {
        match self.base_branch(state)? {
            branch if branch == goal.branch => Ok(goal.spec.clone()),
            branch => Err(usage(
                format!("{} belongs to `{}`, and this is `{branch}`", goal.id, goal.branch),
                "switch to that branch",
            )),
        }
    }

    fn create_cohort(&self, request: NewCohort, directory: &Path) -> Result<Reply> {
        let NewCohort { text, goal, yardstick, count, hypotheses, plan, total_tokens, total_usd, total_time } = request;
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let (spec, known) = self.spec(&state, &settings, (text, goal), &yardstick, &Means::default())?;
        if let Some(open) = known.and_then(|pursuit| pursuit.job.cohort.as_ref()) {
            let hint = "finish it with `ascender portfolio next`, or end it with `ascender portfolio stop`";
            return Err(Fault::new(Code::OutOfOrder, format!("{} is still open", open.generation.id), hint));
        }
        let plan =
            plan.map(|file| Source::required(&directory.join(file), settings.limits.settings_file)).transpose()?;
        let listed = plan.iter().flat_map(|plan| plan.text.split(['\n', '\r'])).filter(|line| !line.trim().is_empty());
        let hypotheses = hypotheses.into_iter().chain(listed.map(String::from));
        let hypotheses = hypotheses.map(|it| plain_text(printable(&it), &settings)).collect::<Result<Vec<_>>>()?;
        let count = count.unwrap_or(if hypotheses.is_empty() && plan.is_none() {
            USUAL_CANDIDATES
        } else {
            hypotheses.len() as u32
        });
        let distinct = hypotheses.iter().map(|it| it.to_lowercase()).collect::<std::collections::BTreeSet<_>>().len();
        if (plan.is_some() || !hypotheses.is_empty())
            && (hypotheses.len() != count as usize || distinct != hypotheses.len() || !(1..=1024).contains(&count))
        {
            let message = format!("there are {distinct} distinct hypotheses for {count} variants");
            return Err(usage(message, "give each variant one of its own, for 1 to 1,024 variants"));
        }
        if count == 0 && (total_tokens.is_some() || total_usd.is_some() || total_time.is_some()) {
            return Err(usage(
                "a total cannot be divided among no variants",
                "pass --count, or set portfolio.candidate_tokens and the like",
            ));
        }
        let usual = settings.portfolio.allowance();
        let allowance = Allowance {
            tokens: total_tokens.map_or(usual.tokens, |total| total / u64::from(count)),
            usd: total_usd.map_or(usual.usd, |total| total / f64::from(count)),
            time: total_time.map(|total| total / count).or(usual.time),
        };
        let (effort, by_hand) =
            (Pace::default().effort(done(known) + 1, count), Some(Handling::Create { hypotheses, allowance }));
        self.step(
            &settings,
            Commission { spec, effort, selection: Selection::ForJob { measured: true }, labels: Vec::new(), by_hand },
        )
    }

    fn take_step(&self, which: Which, pace: Pace, selection: Selection, handling: Handling) -> Result<Reply> {
        let (settings, state) = (self.settings_for_work()?, self.state()?);
        let pursuit = searched(&state, which)?;
        let out_of_order = |message: String, hint: &str| Err(Fault::new(Code::OutOfOrder, message, hint));
        let Some(cohort) = &pursuit.job.cohort else {
            return out_of_order(
                format!("{} has no open cohort", pursuit.goal.id),
                "open one with `ascender portfolio cohort`",
            );
        };
        let eligible = |pick: Option<VariantId>| {
            cohort.live().any(|run| run.attempt.is_some() && pick.is_none_or(|it| it == run.variant))
        };
        match handling {
            Handling::Select(Some(pick)) if !eligible(Some(pick)) => {
                let hint =
                    "only a candidate that passed every gate can be selected; `ascender portfolio rank` lists them";
                return out_of_order(format!("{pick} is not in the running in {}", cohort.generation.id), hint);
            }
            Handling::Select(None) if cohort.runs.is_empty() => {
                return out_of_order(
                    format!("{} has not been run", cohort.generation.id),
                    "run `ascender portfolio run-cohort`",
                );
            }
            _ => {}
        }
        let effort = pace.effort(done(Some(pursuit)) + 1, cohort.variants().len() as u32);
        self.step(
            &settings,
            Commission {
                spec: self.on_this_branch(&state, pursuit)?,
                effort,
                selection,
                labels: Vec::new(),
                by_hand: Some(handling),
            },
        )
    }

    fn step(&self, settings: &Settings, commission: Commission) -> Result<Reply> {
        let job = self.pursue(settings, commission)?;
        Ok(Reply::Cohort(CohortStep { cohort: self.latest_generation(job.goal.id)?, job }.into()))
    }

    fn note(&self, Remark { variant, text, by }: Remark, kind: NoteKind) -> Result<Reply> {
        let by = by.parse::<VariantId>().map_or(headline(&by, 200), Into::into);
        self.control(Control::Note { variant, kind, by, text: self.text(text)? }, "Noted")
    }

    fn lesson(&self, request: NewLesson) -> Result<Reply> {
        let NewLesson { text, approver, support, counter_evidence, applies, confidence, goal, withdraw } = request;
        if let Some(lesson) = withdraw {
            return self.control(Control::Withdraw(lesson), "Withdrew");
        }
        let part = |part: Option<String>| part.map(|text| self.text(text)).transpose();
        let lesson = Lesson {
            id: LessonId::default(),
            text: self.text(text.unwrap_or_default())?,
            approver: headline(&approver.unwrap_or_default(), 200),
            support: part(support)?,
            counter_evidence: part(counter_evidence)?,
            applies: part(applies)?,
            confidence,
            goal,
            withdrawn: false,
        };
        self.control(Control::Approve(lesson.into()), "Approved")
    }

    fn control(&self, control: Control, verb: &'static str) -> Result<Reply> {
        self.submit(&Input::Portfolio(control))
            .map(|Receipt { id, queued }| Reply::Controlled(Controlled { id, queued, verb }))
    }
}

/// The generations of the job that the next one would resume.
fn done(pursuit: Option<&Pursuit>) -> u32 {
    pursuit.filter(|it| it.job.is_unfinished()).map_or(0, |it| it.job.generations)
}

fn size(entry: &Entry, known: Option<&Pursuit>) -> u32 {
    let last = known
        .and_then(|it| it.goal.terms.candidates.or(Some(it.job.charter.effort.candidates).filter(|size| *size > 0)));
    entry.contest.candidates.or(last).unwrap_or(USUAL_CANDIDATES)
}

/// Those with a metric, the last to be worked on first.
fn searches(state: &State) -> Vec<&Pursuit> {
    let mut all: Vec<_> =
        state.goals().filter(|it| it.goal.spec.metric.is_some() && it.goal.branch.trial_start().is_none()).collect();
    all.sort_by_key(|it| std::cmp::Reverse((it.job.started.map(|_| it.last_turn), it.goal.id)));
    all
}

fn searched(state: &State, Which { goal }: Which) -> Result<&Pursuit> {
    let found = goal.map_or(Ok(searches(state).first().copied()), |goal| state.find(goal).map(Some))?;
    found.filter(|pursuit| pursuit.goal.spec.metric.is_some()).ok_or_else(|| {
        let message = goal.map_or("no goal has a metric yet".into(), |goal| format!("{goal} has no metric"));
        Fault::new(Code::NotFound, message, "start one with `ascender optimize`, or `ascender portfolio cohort`")
    })
}
