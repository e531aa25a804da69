//! Under noise, decides which candidates are worth a confirmation. All who are left are measured in rounds, on one seed
//! and in a shuffled order, beside one run of the parent that they share. A mistake here costs time, and is never
//! an acceptance.

use super::logbook::{Halt, Logbook, missable};
use super::{Examiner, seed};
use crate::model::{Direction, Event, Findings, Metric, Pair, Reference, Run, RunId, Screening, mean};

/// The gain that a look weighs against none, in deviations of a pair's difference.
const SOUGHT: f64 = 1.0;
/// No one look counts for more, so an outlier decides nothing.
const LOUDEST: f64 = 2.0;
/// Log odds at which an entrant goes on, and at which it drops out.
const PROMISING: f64 = 2.0;
const HOPELESS: f64 = -2.9;
const MOST_LOOKS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    Promising,
    Undecided,
    Out,
}

struct Entrant {
    run: Run,
    pairs: Vec<Pair>,
}

impl Examiner {
    /// Until one is promising, or all are out. `heat` differs between races of one goal.
    pub(super) fn race(
        &self,
        book: &mut Logbook,
        runs: Vec<Run>,
        (metric, reference): (&Metric, &Reference),
        heat: &str,
    ) -> Result<Vec<Event>, Halt> {
        let enter = |run: Run| Entrant { pairs: run.screening().map(|it| it.pairs.clone()).unwrap_or_default(), run };
        let (mut field, mut events): (Vec<_>, _) = (runs.into_iter().map(enter).collect(), Vec::new());
        let (margin, better) = (metric.margin(reference.value()), metric.better());
        let (mut benches, mut dropped) = (Vec::new(), Vec::new());
        loop {
            let all: Vec<_> = field.iter().map(|entrant| &entrant.pairs).chain(&dropped).collect();
            let deviation = deviation(&reference.values, &all, better);
            let form = |entrant: &Entrant| form(&entrant.pairs, better, margin, deviation);
            for out in field.extract_if(.., |entrant| form(entrant) == Form::Out) {
                let screening = Screening::of(out.pairs.clone(), better);
                let verdict = super::screen::behind(metric, &screening, out.run.findings.as_ref());
                events.extend([screened(&out.run, screening), Event::RunClosed { run: out.run.id, verdict }]);
                dropped.push(out.pairs);
            }
            if field.is_empty() || field.iter().any(|entrant| form(entrant) == Form::Promising) {
                let standing = |entrant: &Entrant| {
                    let promising = form(entrant) == Form::Promising;
                    screened(&entrant.run, Screening { promising, ..Screening::of(entrant.pairs.clone(), better) })
                };
                book.forget();
                return Ok(events.into_iter().chain(field.iter().map(standing)).collect());
            }

            let round = field.iter().map(|entrant| entrant.pairs.len()).max().unwrap_or(0) as u32;
            let name = |who: Option<RunId>| format!("race {heat} {}", who.unwrap_or_default());
            let mut order: Vec<_> = field.iter().map(|entrant| Some(entrant.run.id)).chain([None]).collect();
            order.sort_by_cached_key(|who| self.derive(&name(*who), round));
            let mut values = Vec::new();
            for who in order {
                let run = field.iter().map(|entrant| &entrant.run).find(|run| Some(run.id) == who);
                if benches.iter().all(|(known, _)| *known != who) {
                    benches.push((who, self.bench(&self.tree_of(run))?));
                }
                let Some((_, bench)) = benches.iter_mut().find(|(known, _)| *known == who) else { continue };
                let measure = || bench.measure(metric, seed(self.derive("screen", round)));
                match missable(book.read(format!("{} {round}", name(who)), measure))? {
                    Ok(value) => values.push((who, value)),
                    Err(miss) => {
                        for out in field.extract_if(.., |entrant| who.is_none_or(|id| id == entrant.run.id)) {
                            events.push(self.give_up(out.run.id, metric, usize::from(who.is_some()), &miss)?);
                        }
                    }
                }
                if field.is_empty() {
                    break;
                }
            }
            let value = |who| values.iter().find(|(known, _)| *known == who).map(|(_, value)| *value);
            for Entrant { run, pairs } in &mut field {
                pairs
                    .extend(value(None).zip(value(Some(run.id))).map(|(parent, candidate)| Pair { parent, candidate }));
            }
        }
    }
}

impl Screening {
    pub(super) fn of(pairs: Vec<Pair>, better: Direction) -> Self {
        let (parent, value) = (mean(pairs.iter().map(|it| it.parent)), mean(pairs.iter().map(|it| it.candidate)));
        Self { value, gain: better.gain(parent, value), pairs, promising: false }
    }
}

fn screened(run: &Run, screening: Screening) -> Event {
    Event::RunScreened {
        run: run.id,
        findings: Findings { screening: Some(screening), ..run.findings.clone().unwrap_or_default() },
    }
}

/// Of a pair's difference, from steps between measurements that should agree. Steps are blind to slow drift.
fn deviation(reference: &[f64], entrants: &[&Vec<Pair>], better: Direction) -> f64 {
    let steps = |values: Vec<f64>| values.windows(2).map(|two| (two[1] - two[0]).abs()).collect::<Vec<_>>();
    let first_looks = entrants.iter().filter_map(|pairs| Some(pairs.first()?.parent)).collect();
    let gains =
        |pairs: &&Vec<Pair>| pairs.iter().map(|it| better.gain(it.parent, it.candidate) / 2f64.sqrt()).collect();
    let series = [reference.to_vec(), first_looks].into_iter().chain(entrants.iter().map(gains));
    let mut all: Vec<_> = series.flat_map(steps).collect();
    all.sort_by(f64::total_cmp);
    // An outlier counts as no more than a large step. Where most steps are nothing, the others are the noise.
    let largest = all.get(all.len() / 2).filter(|median| **median > 0.0).map_or(f64::MAX, |median| 4.0 * median);
    let top = all.last().map_or(0.0, |top| top.min(largest));
    if top == 0.0 { 0.0 } else { top * mean(all.iter().map(|step| (step.min(largest) / top).powi(2))).sqrt() }
}

/// Wald's sequential test, with no promise about its error.
fn form(pairs: &[Pair], better: Direction, margin: f64, deviation: f64) -> Form {
    let evidence = |pair: &Pair| {
        let excess = better.gain(pair.parent, pair.candidate) - margin;
        let deviations = if excess == 0.0 { 0.0 } else { excess / deviation };
        (SOUGHT * (deviations - SOUGHT / 2.0)).clamp(-LOUDEST, LOUDEST)
    };
    match pairs.iter().map(evidence).sum::<f64>() {
        odds if odds >= PROMISING && pairs.len() > 1 => Form::Promising,
        odds if odds <= HOPELESS => Form::Out,
        _ if pairs.len() < MOST_LOOKS => Form::Undecided,
        odds if odds > 0.0 => Form::Promising,
        _ => Form::Out,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form_of(gains: &[f64], deviation: f64) -> Form {
        let pairs: Vec<_> = gains.iter().map(|gain| Pair { parent: 0.0, candidate: *gain }).collect();
        form(&pairs, Direction::Max, 0.1, deviation)
    }

    #[test]
    fn one_look_decides_nothing_however_wild() {
        assert_eq!([1e9, -1e9].map(|gain| form_of(&[gain], 1.0)), [Form::Undecided; 2]);
        assert_eq!([1e9, -1e9].map(|gain| form_of(&[gain, gain], 1.0)), [Form::Promising, Form::Out]);
    }

    #[test]
    fn every_entrant_is_decided_in_the_end_also_where_nothing_varies() {
        assert_eq!(form_of(&[0.0, 0.0], 0.0), Form::Out);
        assert_eq!(form_of(&[0.1; MOST_LOOKS], 0.0), Form::Out);
        assert_eq!(form_of(&[0.65; MOST_LOOKS - 1], 1.0), Form::Undecided);
        assert_eq!(form_of(&[0.65; MOST_LOOKS], 1.0), Form::Promising);
    }

    #[test]
    fn drift_and_an_outlier_leave_the_deviation_small() {
        let pairs = (0..9)
            .map(f64::from)
            .map(|at| Pair { parent: 50.0 * at, candidate: 50.0 * at + if at == 4.0 { 1e6 } else { at % 2.0 } });
        assert!((0.5..2.0).contains(&deviation(&[0.0, 1.0], &[&pairs.collect()], Direction::Max)));
    }
}
