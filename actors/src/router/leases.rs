//! Which brokers get which runs. They are asked before the owner's own executors, since they spend none of its caps.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Wish;
use crate::model::{Active, Event, Lease, Peer, PeerId, Phase, Role, RunId, Stage, State, Time, Token};

/// How long work waits for a broker that has gone, if nobody else can take it.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// The same for one that says that it has no room, which may be for the rest of the day.
const BRIEF_GRACE: Duration = Duration::from_secs(60);
/// After so many results in a row with no candidate, a broker only stands in, until `GRACE` has passed.
const AILING: u32 = 2;

pub fn suited<'a>(state: &'a State, wish: &'a Wish) -> impl Iterator<Item = &'a Peer> {
    let wanted = |peer: &&Peer| {
        wish.stage == Stage::Mutation
            && !wish.stays_here
            && wish.only.as_ref().is_none_or(|only| *only == peer.id.into())
    };
    state.fleet.suited(Role::Broker, &wish.labels).filter(wanted)
}

/// One entry for each free slot. Each broker comes once before any comes twice, and the longest idle come first.
pub fn free_slots(state: &State, wish: &Wish, now: Time) -> Vec<PeerId> {
    let mut held = BTreeMap::<_, u32>::new();
    let leases =
        state.pursuit().and_then(|pursuit| pursuit.job.cohort.as_ref()).into_iter().flat_map(|cohort| &cohort.runs);
    leases.filter_map(|run| run.lease).for_each(|lease| *held.entry(lease.peer).or_default() += 1);
    let mut slots = Vec::new();
    let ready = || suited(state, wish).filter(|peer| peer.present && resting_until(state, peer, now).is_none());
    let is_doubted = |peer: &Peer| {
        let (count, last) = peer.empty_results;
        (count >= AILING && now < last + GRACE) || wish.stronger_than == Some(peer.id.into())
    };
    let has_a_choice = wish.can_be_done_here || ready().any(|peer| peer.offer.slots > 0 && !is_doubted(peer));
    for peer in ready().filter(|peer| !(has_a_choice && is_doubted(peer))) {
        let free = (held.get(&peer.id).copied().unwrap_or(0)..peer.offer.slots).take(peer.room(now).0 as usize);
        slots.extend(free.map(|nth| (nth, peer.last_token, peer.id)));
    }
    slots.sort();
    slots.into_iter().map(|(.., peer)| peer).collect()
}

/// With no slot free: when to look again, if any broker is worth waiting for.
pub fn next_chance(state: &State, wish: &Wish, now: Time) -> Option<Time> {
    let chance = |peer: &Peer| {
        let chance = match (peer.present, peer.offer.slots) {
            (false, _) => peer.last_seen + GRACE,
            (true, 0) => peer.last_seen + BRIEF_GRACE,
            (true, _) => resting_until(state, peer, now).unwrap_or(now + GRACE),
        };
        (now < chance && chance <= now + GRACE).then_some(chance)
    };
    suited(state, wish).filter_map(chance).min()
}

/// It has let a lease lapse or handed one back, or its quota is spent.
fn resting_until(state: &State, peer: &Peer, now: Time) -> Option<Time> {
    let (room, next) = peer.room(now);
    let wait = || Some(state.executors.get(&peer.id.into())?.waiting(now)?.until);
    next.filter(|_| room == 0).or_else(wait)
}

/// All that can be leased now, in one commit.
pub fn grant(
    state: &State,
    Active { pursuit, cohort, .. }: Active,
    wish: &Wish,
    idle: &dyn Fn(RunId) -> bool,
    now: Time,
) -> Vec<Event> {
    let waiting = cohort.in_phase(Phase::Waiting).filter(|run| idle(run.id)).map(|run| (run.id, None));
    let ids = (state.last_run.next().0..).map(RunId);
    let new = ids.zip(cohort.openings()).map(|(run, number)| (run, Some(Event::RunOpened { run, number })));
    let leases = free_slots(state, wish, now).into_iter().zip(state.fleet.last_token.0 + 1..);
    let granted =
        waiting.chain(new).zip(leases).take(pursuit.job.calls_left().map_or(usize::MAX, |left| left as usize));
    let events = |((run, opening), (peer, token)): ((_, Option<_>), _)| {
        opening.into_iter().chain([Event::RunLeased { run, lease: Lease { peer, token: Token(token) } }])
    };
    granted.flat_map(events).collect()
}
