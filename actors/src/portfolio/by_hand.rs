//! What a person's controls mean. None of them selects, accepts or spends.

use super::contest::from;
use crate::model::{
    Approach, Code, Control, Event, Fault, GoalId, Lesson, LessonId, Meaning, Note, NoteKind, ProposalId, Pursuit,
    Result, State, Time, Variant, VariantId, is_competitor,
};

const MOST_VARIANTS: usize = 1_024;
const MOST_LESSONS: usize = 256;

pub fn carry_out(state: &State, control: Control, now: Time) -> Meaning {
    let (event, id) = match control {
        Control::Spawn { goal, hypothesis, parent, lessons, decisions } => {
            let variant = spawn(state, state.find(goal)?, hypothesis, parent, lessons, decisions)?;
            let id = variant.id.to_string();
            (Event::VariantSpawned { goal, variant }, id)
        }
        Control::StopVariant(variant) => {
            (Event::VariantStopped { goal: racing(state, variant)?, variant }, variant.to_string())
        }
        Control::Stop(goal) => (Event::PortfolioStopped { goal: state.find(goal)?.goal.id }, goal.to_string()),
        Control::Note { variant, kind, by, text } => {
            let mut named = [variant].into_iter().chain(by.parse().ok());
            if let Some(variant) = named.find(|it| *it > state.last_variant || it.0 == 0) {
                return Err(Fault::new(Code::NotFound, format!("there is no variant {variant}"), SEE_VARIANTS));
            }
            if kind == NoteKind::Review && by == variant.to_string() {
                return Err(out_of_order(format!("{variant} cannot review itself"), "name another reviewer with --by"));
            }
            let id = state.last_note.next();
            (Event::NoteAdded { note: Note { id, variant, kind, by, text, at: now } }, id.to_string())
        }
        Control::Approve(lesson) => {
            check(state, &lesson)?;
            let id = state.last_lesson.next();
            (Event::LessonApproved { lesson: Box::new(Lesson { id, ..*lesson }) }, id.to_string())
        }
        Control::Withdraw(lesson) => {
            (Event::LessonWithdrawn { lesson: in_force(state, lesson)?.id }, lesson.to_string())
        }
    };
    Ok((vec![event], Some(id)))
}

const SEE_VARIANTS: &str = "`ascender portfolio status` shows the variants";

fn out_of_order(message: String, hint: &str) -> Fault {
    Fault::new(Code::OutOfOrder, message, hint)
}

fn racing(state: &State, variant: VariantId) -> Result<GoalId> {
    let holds = |it: &&Pursuit| it.job.cohort.iter().flat_map(|cohort| cohort.variants()).any(|it| it.id == variant);
    let goal = state.goals().find(holds).map(|pursuit| pursuit.goal.id);
    goal.ok_or_else(|| Fault::new(Code::NotFound, format!("{variant} is in no open generation"), SEE_VARIANTS))
}

fn in_force(state: &State, id: LessonId) -> Result<&Lesson> {
    let hint = "`ascender portfolio status` shows the lessons";
    state.lessons.get(&id).ok_or_else(|| Fault::new(Code::NotFound, format!("there is no lesson {id} in force"), hint))
}

fn check(state: &State, Lesson { approver, goal, .. }: &Lesson) -> Result<()> {
    goal.map(|goal| state.find(goal)).transpose()?;
    if is_competitor(approver) || approver.trim().is_empty() {
        return Err(out_of_order(
            "a lesson needs a person's approval".into(),
            "give that person's name with --approver",
        ));
    }
    if state.lessons.len() >= MOST_LESSONS {
        let hint = "withdraw one with `ascender portfolio lesson --withdraw ID`";
        return Err(Fault::new(Code::LimitExceeded, format!("{MOST_LESSONS} lessons are in force already"), hint));
    }
    Ok(())
}

fn spawn(
    state: &State,
    pursuit @ Pursuit { goal, job, search, .. }: &Pursuit,
    hypothesis: String,
    parent: Option<VariantId>,
    lessons: Vec<LessonId>,
    decisions: Vec<ProposalId>,
) -> Result<Variant> {
    let Some(cohort) = job.cohort.as_ref().filter(|cohort| pursuit.is_in_hand() && cohort.winner().is_none()) else {
        let message = format!("{} has no open cohort that was made by hand", goal.id);
        return Err(out_of_order(message, "`ascender portfolio cohort --count 0` opens an empty one"));
    };
    if cohort.variants().len() >= MOST_VARIANTS {
        return Err(Fault::new(
            Code::LimitExceeded,
            format!("a cohort holds {MOST_VARIANTS} variants"),
            "select, and open another",
        ));
    }
    let is_twin = |other: &&Variant| other.hypothesis.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&hypothesis));
    if let Some(twin) = cohort.variants().iter().find(is_twin) {
        return Err(out_of_order(format!("{} has that hypothesis already", twin.id), "give each variant its own"));
    }
    let variant = match parent.filter(|parent| Some(*parent) != search.leader) {
        None => Variant { parent: search.leader, ..Variant::default() },
        Some(parent) => search
            .archive
            .iter()
            .find(|it| it.variant == parent)
            .map(|it| from(it, Approach::Branch))
            .ok_or_else(|| {
                Fault::new(Code::NotFound, format!("{parent} is neither the leader nor in the archive"), SEE_VARIANTS)
            })?,
    };
    lessons.iter().try_for_each(|lesson| in_force(state, *lesson).map(drop))?;
    if let Some(decision) = decisions.iter().find(|id| !state.agora.bequests(variant.parent).any(|left| left == **id)) {
        let message = format!("{decision} is not a decision that was adopted under this variant's parent");
        return Err(out_of_order(
            message,
            "only a direct child of that generation's winner inherits it; see `ascender portfolio agora-show`",
        ));
    }
    Ok(Variant { id: state.last_variant.next(), hypothesis: Some(hypothesis), lessons, decisions, ..variant })
}
