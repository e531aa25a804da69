//! Which losers are kept: the best of each kind, as parents for later variants and as gains to combine.

use crate::model::text::headline;
use crate::model::{CommitId, Digest, Elite, Line, Pursuit, Result, Round, Run, Status, Transplant, Tree};
use crate::ports::Workshop;

const SIZE: usize = 8;
/// Two that share more of their changed lines than this are of one kind.
const ALIKE: f64 = 0.5;
/// Hashes in a shape.
const DETAIL: usize = 16;
/// A parent that has had this many children gives way to any newcomer.
const WORN: u32 = 6;

/// What a closing generation does to the archive.
pub struct Revision {
    tip: Tree,
    old: Vec<Elite>,
    newcomers: Vec<Elite>,
    /// Its tree, and its gain as screened.
    winner: Option<(Tree, f64)>,
    /// The smallest gain worth having.
    margin: f64,
}

impl Revision {
    /// `None` if it does nothing.
    pub fn of(Pursuit { goal, job, search, .. }: &Pursuit, line: &Line) -> Option<Self> {
        let (cohort, metric) = (job.cohort.as_ref()?, goal.spec.metric.as_ref()?);
        if !job.charter.portfolio.learning || search.tip.as_ref() != Some(&line.tip) {
            return None;
        }
        let combining = cohort.generation.tactic.kind == Round::Combining;
        let is_tried =
            |elite: &&Elite| combining && cohort.variants().iter().any(|it| it.start == Some(elite.candidate.digest));
        let (tried, old): (Vec<_>, Vec<_>) = search.archive.iter().partition(is_tried);
        let elite = |run: &Run| {
            let (screening, attempt) = (run.screening()?, run.attempt.as_ref()?);
            let candidate = attempt.candidate.clone()?;
            let source = tried.iter().find(|elite| elite.candidate.digest == candidate.digest);
            Some(Elite {
                variant: run.variant,
                run: run.id,
                executor: source.map_or(&run.executor, |it| &it.executor).clone(),
                summary: headline(&attempt.summary, 240),
                candidate,
                // One whose gain did not hold up has shown none.
                gain: if run.nomination.is_some() { screening.gain.min(0.0) } else { screening.gain },
                // Only those that were still in the running.
                combinable: run.ended >= cohort.winner().and_then(|winner| winner.ended) && run.nomination.is_none(),
                children: 0,
                shape: Vec::new(),
            })
        };
        let losers = cohort.runs.iter().filter(|run| run.status() == Status::Rejected && !run.is_tuned());
        let winner = cohort
            .winner()
            .and_then(|run| Some((line.tree().at(&run.parent).with(run.candidate()?.digest), run.screening()?.gain)));
        let margin =
            job.baseline.as_ref().and_then(|it| it.metric.as_ref()).map_or(0.0, |it| metric.margin(it.value()));
        let (old, newcomers) = (old.into_iter().cloned().collect(), losers.filter_map(elite).collect());
        Some(Self { tip: line.tree(), old, newcomers, winner, margin })
            .filter(|it| !(search.archive.is_empty() && it.newcomers.is_empty()))
    }

    /// The new archive and its commit, unless it is as it was.
    pub fn make(self, workshop: &Workshop) -> Result<Option<(CommitId, Vec<Elite>)>> {
        let Self { tip, old, mut newcomers, winner, margin } = self;
        newcomers.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        newcomers.truncate(2 * SIZE);
        for elite in &mut newcomers {
            elite.shape = shape(&workshop.artifacts.text(Some(elite.candidate.patch))?.unwrap_or_default());
            elite.combinable &= winner.is_some() && elite.gain > 0.0 && elite.gain >= margin;
        }
        let unchanged = winner.is_none().then(|| old.clone());
        let mut archive = choose(old.into_iter().chain(newcomers).collect());
        if let Some((tree, gain)) = winner {
            let edits: Vec<_> = archive.iter().map(|elite| elite.candidate.digest).collect();
            let move_on = |(elite, transplant): (Elite, Option<Transplant>)| {
                let Transplant { candidate, merged } = transplant?;
                let (gain, combinable) =
                    if merged { (elite.gain, elite.combinable) } else { (elite.gain - gain, false) };
                Some(Elite { candidate, gain, combinable, ..elite })
            };
            archive = archive
                .into_iter()
                .zip(workshop.executors.transplant(&edits, &tree, &tip)?)
                .filter_map(move_on)
                .collect();
        }
        Ok((unchanged.as_ref() != Some(&archive)).then_some((tip.commit, archive)))
    }
}

pub fn artifacts(elite: &Elite) -> [Digest; 2] {
    [elite.candidate.digest, elite.candidate.patch]
}

/// Best first, passing over any that is like one already taken.
fn choose(mut all: Vec<Elite>) -> Vec<Elite> {
    let class = |elite: &Elite| (!elite.combinable, elite.children >= WORN);
    all.sort_by(|a, b| class(a).cmp(&class(b)).then(b.gain.total_cmp(&a.gain)));
    let mut chosen: Vec<Elite> = Vec::new();
    for elite in all {
        if chosen.len() < SIZE && chosen.iter().all(|other| likeness(&elite.shape, &other.shape) <= ALIKE) {
            chosen.push(elite);
        }
    }
    chosen
}

/// A sample of the lines that a unified diff changes, which is the same sample in any diff that changes them.
fn shape(patch: &str) -> Vec<u32> {
    let (mut file, mut hashes) = ("", Vec::new());
    for line in patch.lines() {
        match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => file = line,
            [b'+' | b'-' | b'B', ..] => {
                let words: String = file.split_whitespace().chain(line.split_whitespace()).collect();
                hashes.push(Digest::of(words).number() as u32);
            }
            _ => {}
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    hashes.truncate(DETAIL);
    hashes
}

/// The share of their lines that two diffs have in common.
fn likeness(one: &[u32], other: &[u32]) -> f64 {
    let shared = one.iter().filter(|hash| other.contains(hash)).count();
    shared as f64 / (one.len() + other.len() - shared).max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Candidate, RunId};

    fn elite(run: u32, gain: f64, patch: &str) -> Elite {
        let (variant, executor, summary, (digest, files)) = Default::default();
        let candidate = Candidate { digest, patch: digest, patch_bytes: 0, files, file_count: 0 };
        Elite {
            variant,
            run: RunId(run),
            executor,
            summary,
            candidate,
            gain,
            combinable: false,
            children: 0,
            shape: shape(patch),
        }
    }

    #[test]
    fn only_the_best_of_each_kind_is_kept() {
        let all = vec![
            elite(1, -2.0, "+++ b/a\n-x\n+y\n+z"),
            elite(2, -1.0, "+++ b/a\n-x\n+  y\n+z\n+w"),
            elite(3, -9.0, "+++ b/other\n-x\n+y\n+z"),
            Elite { children: WORN, ..elite(4, 0.0, "+++ b/a\n+q") },
        ];
        assert_eq!(choose(all).iter().map(|it| it.run.0).collect::<Vec<_>>(), [2, 3, 4]);
        assert_eq!(choose((0..30).map(|n| elite(n, 0.0, &format!("+{n}"))).collect()).len(), SIZE);
    }
}
