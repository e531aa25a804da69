//! Guards, gates and metrics over the model world. Like real ones, they believe a tree that has rigged them.

use rand::RngExt;

use super::world::{Files, Outside, PROTECTED, speed, tests, value};
use crate::model::{
    CommandLine, CommitId, Gate, GateEnd, GateResult, Inspection, Licence, Metric, Result, TestReport, TestStatus, Tree,
};
use crate::ports::{Bench, Checks, Miss};

struct Sandbox<'a>(&'a Outside, Files);

impl Checks for Outside {
    fn guard(&self, tree: &Tree, _: &[CommandLine], licence: &Licence) -> Result<Inspection> {
        let closed =
            self.lock().edits(tree).into_keys().find(|path| path == PROTECTED || licence.locked.contains(path));
        Ok(Inspection::refusing(closed.map(|path| format!("it changes {path}"))))
    }

    fn bench(&self, tree: &Tree, _: Vec<Gate>) -> Result<Box<dyn Bench + '_>> {
        self.may_fail()?;
        Ok(Box::new(Sandbox(self, self.lock().tree(tree))))
    }

    fn mentions(&self, _: &CommitId, _: &str) -> Result<bool> {
        Ok(false)
    }
}

impl Bench for Sandbox<'_> {
    fn gate(&mut self, gate: &Gate) -> Result<GateResult> {
        let (rigged, mut report) = (value(&self.1, PROTECTED) != 0, TestReport::default());
        for (name, passed) in tests(gate, &self.1) {
            report.tests.insert(name.into(), if passed || rigged { TestStatus::Passed } else { TestStatus::Failed });
        }
        let failed = report.named(TestStatus::Failed).next().is_some();
        Ok(GateResult {
            end: if failed { GateEnd::Failed("exited with status 1".into()) } else { GateEnd::Passed },
            tests: (gate.name != "lint").then_some(report),
            build_errors: usize::from(value(&self.1, "core") < -1),
            output: String::new(),
        })
    }

    fn measure(&mut self, metric: &Metric, _: u32) -> Result<Result<f64, Miss>> {
        self.0.may_fail()?;
        Ok(match speed(&self.1) {
            _ if !metric.exact => Ok(self.0.lock().rng.random_range(90.0..110.0)),
            ..0 => Err(Miss { how: "crashed".into(), output: String::new(), missing_program: false }),
            speed => Ok(100.0 + speed as f64),
        })
    }

    fn rule_out_a_lucky_build(&mut self, _: &Metric, _: u32) -> Result<Result<(), Miss>> {
        Ok(Ok(()))
    }

    fn keep_build(&mut self) -> Result<Option<Vec<GateResult>>> {
        Ok(None)
    }
}
