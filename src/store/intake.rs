//! Adding another system's tasks and flows to the ledger, in one transaction.

use std::path::Path;

use rusqlite::{Connection, params};

use super::{DATABASE, StateDir, Table, open_for_reading, schema, sql::failed, tx::Tx};
use crate::{
    ledger::Task,
    types::{Error, FlowRecord},
};

/// An import under way. Unless it is committed, it has changed nothing.
pub(crate) struct Intake {
    /// A preview has none if there is no store yet.
    db: Option<Connection>,
    /// A preview has none, and adds nothing.
    owner: Option<StateDir>,
}

impl Intake {
    /// Only looks, whether or not a service owns the directory.
    pub fn preview(directory: &Path) -> Result<Self, Error> {
        Ok(Self { db: open_for_reading(directory)?.map(|reader| reader.0), owner: None })
    }

    /// Claims the directory: so long a transaction would fail a service's writes.
    pub fn begin(directory: &Path) -> Result<Self, Error> {
        let owner = StateDir::claim(directory)?;
        let db = schema::open(&directory.join(DATABASE))?;
        db.execute_batch("BEGIN IMMEDIATE").map_err(failed)?;
        Ok(Self { db: Some(db), owner: Some(owner) })
    }

    pub fn has(&self, table: Table, id: &str) -> Result<bool, Error> {
        self.db.as_ref().map_or(Ok(false), |db| table.has(db, id).map_err(failed))
    }

    pub fn add_task(&self, task: &Task) -> Result<(), Error> {
        Ok(self.tx().map_or(Ok(()), |tx| tx.save_task(task))?)
    }

    pub fn add_flow(&self, flow: &FlowRecord, prune_at: i64) -> Result<(), Error> {
        let Some(tx) = self.tx() else { return Ok(()) };
        tx.save_flow(flow)?;
        let keep = tx.db.prepare_cached("UPDATE flow_runs SET prune_at = ? WHERE flow_id = ?");
        keep.and_then(|mut keep| keep.execute(params![prune_at, flow.flow_id.as_str()]))
            .map(drop)
            .map_err(failed)
    }

    pub fn commit(self) -> Result<(), Error> {
        self.tx().map_or(Ok(()), |tx| tx.db.execute_batch("COMMIT").map_err(failed))
    }

    /// A new one for each record, since a `Tx` remembers every task that it has saved.
    fn tx(&self) -> Option<Tx<'_>> {
        self.owner.as_ref().and(self.db.as_ref()).map(|db| Tx::new(db, 0))
    }
}
