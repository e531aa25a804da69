//! A verifier may lack something that the owner has. Its failures would then pass for the parent's, or for a candidate's.

use super::{Examiner, compare};
use crate::model::{Baseline, Digest, GateResult, Result};
use crate::ports::{Bench, Station};

/// Held by the verifier that made the baseline, and by each that has reproduced it.
pub(super) fn approval(baseline: &Baseline) -> Digest {
    Digest::of_json(&(&baseline.commit, baseline.results))
}

impl Examiner {
    /// The results of the gates, and the build is kept.
    pub(super) fn run_gates(&self, bench: &mut dyn Bench) -> Result<Vec<GateResult>> {
        let results = self.gates.iter().map(|(gate, _)| bench.gate(gate)).collect::<Result<Vec<_>>>()?;
        Ok(bench.keep_build()?.unwrap_or(results))
    }

    /// A verifier's results become the baseline only if they are no worse than the owner's own.
    pub(super) fn vet_baseline(&self, theirs: &[GateResult]) -> Result<()> {
        let Some(station) = &self.station else { return Ok(()) };
        let mut here = self.workshop.checks.bench(&self.parent, self.gates.iter().map(|it| it.0.clone()).collect())?;
        self.hold_to(station.as_ref(), &self.run_gates(here.as_mut())?, theirs)
    }

    /// A verifier screens candidates only once it has reproduced the baseline.
    pub(super) fn vet(&self, baseline: &Baseline) -> Result<()> {
        let key = approval(baseline);
        let Some(station) = self.station.as_ref().filter(|station| !station.is_approved(key)) else { return Ok(()) };
        let theirs = self.run_gates(self.bench(&self.parent)?.as_mut())?;
        self.hold_to(station.as_ref(), &self.parent_results(baseline)?, &theirs).map(|()| station.approve(key))
    }

    fn hold_to(&self, station: &dyn Station, expected: &[GateResult], theirs: &[GateResult]) -> Result<()> {
        for ((gate, _), (expected, theirs)) in self.gates.iter().zip(expected.iter().zip(theirs)) {
            if compare::is_comparable(expected) && compare::regression(gate, false, expected, theirs).is_some() {
                return Err(
                    station.dismiss(&format!("with no change at all, the gate `{}` does worse there", gate.name))
                );
            }
        }
        Ok(())
    }
}
