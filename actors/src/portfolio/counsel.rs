//! The opinions that the portfolio seeks. One can turn a candidate down, break a tie or advise the next generation.
//! It never passes a candidate that a gate has failed.

use super::roles;
use crate::model::text::{excerpt, headline};
use crate::model::{
    Advice, Event, Judgement, Opinion, Purpose, Pursuit, Ranking, Roster, Stage, State, Status, Time, Variant,
    VariantId, Verdict,
};
use crate::router::{Wish, can_serve};

pub struct Counsel<'a> {
    pub state: &'a State,
    pub roster: &'a Roster,
    pub now: Time,
}

impl Counsel<'_> {
    /// A stage that no executor can serve is left out.
    pub fn can_serve(&self, Pursuit { job, .. }: &Pursuit, stage: Stage) -> bool {
        can_serve(
            self.roster,
            self.state,
            &Wish { only: job.charter.executor.clone(), labels: job.charter.labels.clone(), ..Wish::to(stage) },
            self.now,
        )
    }

    /// Gives each its id.
    pub fn enrol(&self, variants: impl IntoIterator<Item = Variant>) -> Vec<Variant> {
        let ids = (self.state.last_variant.next().0..).map(VariantId);
        ids.zip(variants).map(|(id, variant)| Variant { id, ..variant }).collect()
    }

    /// Turns the answers that the portfolio asked for into their effects.
    pub fn hear(&self, pursuit: &Pursuit) -> Option<Vec<Event>> {
        self.state.questions.iter().find_map(|(id, question)| {
            let advice = question.answer.as_ref()?.as_ref().ok();
            let judgement = if let Some(Advice::Evaluation(judgement)) = advice { Some(judgement) } else { None };
            let effects = match question.purpose {
                Purpose::Critique(goal) if goal == pursuit.goal.id => {
                    let critique = judgement.map(|it| excerpt(&it.summary, 4_000).into()).unwrap_or_default();
                    vec![Event::TurnsCriticised { critique }]
                }
                Purpose::Judge(goal, run) if goal == pursuit.goal.id => match judgement {
                    Some(Judgement { verdict: Opinion::Fail, summary }) => {
                        let reason = format!("a judge found the success measure unmet: {}", headline(summary, 400));
                        let verdict = Verdict::new(Status::Rejected, reason);
                        vec![Event::RunJudged { run, passed: Some(false) }, Event::RunClosed { run, verdict }]
                    }
                    _ => vec![Event::RunJudged { run, passed: judgement.map(|_| true) }],
                },
                Purpose::Review(goal, run, role) if goal == pursuit.goal.id => {
                    roles::hear(question, run, role, question.answer.as_ref()?)
                }
                Purpose::Approaches(goal) if goal == pursuit.goal.id => {
                    let ideas = if let Some(Advice::Approaches(it)) = advice { &it.approaches[..] } else { &[] };
                    let most = pursuit.job.charter.effort.candidates as usize;
                    vec![Event::GenerationPlanned { hypotheses: distinct(ideas).take(most).collect() }]
                }
                Purpose::Ranking(goal) if goal == pursuit.goal.id => {
                    let ranking = match (advice, &pursuit.job.cohort) {
                        (Some(Advice::Preference(preference)), Some(cohort)) => {
                            let eligible = |number: &u32| Some(cohort.live().find(|run| run.number == *number)?.id);
                            let order =
                                preference.ranking.iter().filter_map(eligible).take(cohort.runs.len()).collect();
                            Ranking { order, summary: headline(&preference.summary, 400) }
                        }
                        _ => Ranking::default(),
                    };
                    vec![Event::CohortRanked { ranking }]
                }
                _ => return None,
            };
            Some([Event::QuestionClosed { question: *id }].into_iter().chain(effects).collect())
        })
    }
}

/// Each on one line, without those that repeat an earlier one.
fn distinct(ideas: &[String]) -> impl Iterator<Item = String> {
    let mut seen = std::collections::BTreeSet::new();
    let lines = ideas.iter().map(|idea| headline(&idea.split_whitespace().collect::<Vec<_>>().join(" "), 600));
    lines.filter(move |idea| !idea.is_empty() && seen.insert(idea.to_lowercase()))
}
