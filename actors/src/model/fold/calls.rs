//! The books of calls, and of the executors that take them.

use super::Fold;
use crate::model::{Charge, Code, Errand, ExecutorId, Job, Phase, Purpose, Recorded, Standing};

impl Fold<'_> {
    pub(super) fn standing(&mut self, executor: ExecutorId) -> &mut Standing {
        self.state.executors.entry(executor).or_default()
    }

    pub(super) fn record(&mut self, setting: Recorded) {
        // An executor that is attached anew may be another account altogether.
        if let [table, id] = &setting.path[..]
            && table == "executor"
        {
            self.state.executors.remove(&ExecutorId(id.clone()));
        }
        // A cap may have been raised.
        if setting.path.first().is_some_and(|table| table == "budget") {
            for standing in self.state.executors.values_mut() {
                standing.pause.take_if(|pause| pause.fault.code == Code::BudgetSpent);
            }
        }
        if setting.path.first().is_some_and(|table| table == "executor" || table == "portfolio") {
            self.wake_searches(None);
        }
        setting.add_to(&mut self.state.recorded);
    }

    pub(super) fn reserve(&mut self, errand: Errand, executor: ExecutorId, charged: bool) -> Option<()> {
        if charged {
            self.state.spend.reserve(errand, executor.clone(), self.at);
        }
        self.state.last_call += 1;
        self.job_of(errand).into_iter().for_each(|job| job.calls += 1);
        self.standing(executor.clone()).last_call = self.state.last_call;
        match errand {
            Errand::Run(run) => self.update(run, |run| (run.phase, run.executor) = (Phase::Calling, executor))?,
            Errand::Question(question) => self.state.questions.get_mut(&question)?.executor = Some(executor),
        }
        Some(())
    }

    /// Only a call that `finished` says anything about its executor.
    pub(super) fn settle(&mut self, errand: Errand, finished: bool) -> Option<()> {
        let (call, at) = (self.state.spend.settle(errand)?, self.at);
        if finished {
            let standing = self.standing(call.executor.clone());
            standing.refusals = 0;
            standing.typical.add(&call, at);
        }
        let add = |total: &mut Option<Charge>| *total = Some(total.unwrap_or_default() + call.charge);
        add(&mut self.job_of(errand)?.charge);
        self.charge_wager(call.charge);
        let Errand::Run(run) = errand else { return Some(()) };
        self.update(run, |run| add(&mut run.charge))
    }

    /// The job that pays for it.
    fn job_of(&mut self, errand: Errand) -> Option<&mut Job> {
        let purpose =
            if let Errand::Question(id) = errand { Some(self.state.questions.get(&id)?.purpose) } else { None };
        if matches!(purpose, Some(Purpose::Person | Purpose::Discovery)) { None } else { self.job() }
    }

    pub(super) fn refuse(&mut self, errand: Errand, worked: bool) -> Option<()> {
        if worked {
            self.settle(errand, false);
        } else if let Some(job) = self.job_of(errand) {
            job.calls = job.calls.saturating_sub(1);
        }
        self.state.spend.refund(errand);
        self.end_lease(errand);
        match errand {
            Errand::Run(run) => self.update(run, |run| run.phase = Phase::Waiting)?,
            Errand::Question(question) => self.state.questions.get_mut(&question)?.executor = None,
        }
        Some(())
    }
}
