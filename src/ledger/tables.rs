//! Tables for queries. They are written with the events and can be rebuilt from them; no decision reads them.

use ascender_actors::model::{Change, Context, Event, Goal, Result, Row, Run, State, Time, to_json};
use rusqlite::OptionalExtension;
use serde::de::DeserializeOwned;

use super::{InLedger, Ledger, damaged};

pub trait Table: DeserializeOwned {
    const NAME: &'static str;
}

impl Table for Goal {
    const NAME: &'static str = "goals";
}

impl Table for Run {
    const NAME: &'static str = "runs";
}

impl Table for Change {
    const NAME: &'static str = "changes";
}

impl Table for Context {
    const NAME: &'static str = "contexts";
}

pub const TABLES: [&str; 4] = [Goal::NAME, Run::NAME, Change::NAME, Context::NAME];

/// A row's table, id and body.
pub fn stored(row: Row) -> (&'static str, u32, String) {
    match row {
        Row::Goal(goal) => (Goal::NAME, goal.id.0, to_json(goal)),
        Row::Run(run) => (Run::NAME, run.id.0, to_json(run)),
        Row::Change(change) => (Change::NAME, change.id.0, to_json(change)),
        Row::Context(context) => (Context::NAME, context.id.0, to_json(context)),
    }
}

impl Ledger {
    /// Newest first. A `limit` of 0 is no limit.
    pub fn newest<T: Table>(&self, limit: u32) -> Result<Vec<T>> {
        let mut select =
            self.db.prepare(&format!("SELECT body FROM {} ORDER BY id DESC LIMIT ?", T::NAME)).in_ledger()?;
        let bodies =
            select.query_map([if limit == 0 { -1 } else { i64::from(limit) }], |row| row.get(0)).in_ledger()?;
        bodies.map(|body| parse(body.in_ledger()?)).collect()
    }

    pub fn find<T: Table>(&self, id: u32) -> Result<Option<T>> {
        let body = self.db.query_row(&format!("SELECT body FROM {} WHERE id = ?", T::NAME), [id], |row| row.get(0));
        body.optional().in_ledger()?.map(parse).transpose()
    }

    /// Applies an event to `state`, and stores the rows that it changed.
    pub(super) fn project(&self, state: &mut State, at: Time, event: &Event) -> Result<()> {
        let mut rows = Vec::new();
        state.apply(at, event, &mut |row| rows.push(stored(row)));
        for (table, id, body) in rows {
            let mut replace = self.db.prepare_cached(&format!("REPLACE INTO {table} VALUES (?, ?)")).in_ledger()?;
            replace.execute((id, body)).in_ledger()?;
        }
        Ok(())
    }

    pub(super) fn clear_tables(&self) -> Result<()> {
        TABLES.iter().try_for_each(|table| self.db.execute_batch(&format!("DELETE FROM {table}")).in_ledger())
    }
}

fn parse<T: Table>(body: String) -> Result<T> {
    serde_json::from_str(&body)
        .map_err(|why| damaged(format!("a row of its table `{}` cannot be read: {why}", T::NAME)))
}
