//! A broker as an executor. Its word is worth no more than any other's, and less is taken on trust.

use std::sync::Arc;

use ascender_actors::model::text::{excerpt, headline};
use ascender_actors::model::{Allowance, Errand, Fault, Lease, Petition, Placement, Refusal, Result, to_json};

use super::{Task, Work};
use crate::bases::Edits;
use crate::peers::Desk;
use crate::peers::wire::{Assignment, LONGEST_LOG, Product, Submission, Workload};
use crate::settings::Settings;

/// For all of a submission but its edits.
const SLACK: usize = 4 << 20;

pub struct Brokers {
    pub desk: Arc<Desk>,
    pub product: Product,
    pub settings: Settings,
}

impl Task<'_> {
    pub(super) fn await_broker(&self, lease: Lease) -> Result<Work> {
        let lapsed = |why: &str| Work {
            refusal: Some(Refusal::Busy { why: headline(why, 300), retry_after: None }),
            ..Work::default()
        };
        let (call, executors) = (self.call, self.executors);
        let Some(Brokers { desk, product, settings: Settings { fleet: settings, .. } }) = &executors.brokers else {
            return Ok(lapsed("this owner is not listening"));
        };
        let Errand::Run(run) = call.errand else { return Err(Fault::internal("a question was leased")) };
        let shipment = desk.shipments.lend(lease.peer, &self.parent, false);
        let edits = Edits::load(&executors.store, call.parent.candidate)?;
        let workload = Workload {
            product: product.clone(),
            footing: call.parent.footing.clone(),
            snapshot: shipment.digest,
            edits,
        };
        let time =
            call.allowance.and_then(|it| it.time).map_or(settings.run_timeout, |time| time.min(settings.run_timeout));
        let allowance = Allowance {
            time: Some(time),
            ..call.allowance.unwrap_or(Allowance { tokens: u64::MAX, usd: f64::MAX, time: None })
        };
        let (generation, number, cohort_size, seed) = (call.generation, call.number, call.cohort_size, call.seed);
        let placement = Placement { run, generation, number, cohort_size, seed, allowance: Some(allowance) };
        // It also has to fetch the files and set them up.
        let most_time =
            2 * time + desk.lease + product.setup.as_ref().map(|_| product.setup_timeout).unwrap_or_default();
        let largest = (executors.limits.diff_bytes.0 as usize).saturating_mul(2).saturating_add(SLACK);

        let assignment = Assignment { workload, prompt: call.prompt.clone(), placement };
        let (submission, signed) =
            match desk.await_result(lease, &assignment, (most_time, largest), &executors.runner)? {
                Ok((Submission { refusal: Some(why), .. }, _)) => {
                    return Ok(lapsed(&format!("it gave {run} back: {why}")));
                }
                Ok(submitted) => submitted,
                Err(why) => return Ok(lapsed(&format!("its lease on {run} lapsed: {why}"))),
            };
        let Submission { edits, summary, petitions, log, trouble, .. } = submission;
        // They are read again like any executor's, under the same bounds.
        let said = Petition::bounded(petitions.into_iter())
            .into_iter()
            .map(|it| format!("\n{}{}", Petition::PREFIX, to_json(&it)));
        let text = excerpt(&summary, super::SUMMARY).into_owned() + &said.collect::<String>();
        let outcome =
            trouble.map_or_else(Work::default, |why| Work::failed(format!("the broker says: {}", headline(&why, 300))));
        Ok(Work { edits, text, log: excerpt(&log, LONGEST_LOG).into(), signed: Some(signed), worked: true, ..outcome })
    }
}
