//! Moves the rows of OpenClaw's databases into the ledger, one at a time.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{is_there, records::Translator};
use crate::{
    config::Limits,
    ledger::Task,
    store::{Intake, Row, Snapshot, Table},
    types::{Error, text},
};

/// Oldest first, which is the order that the ledger lists by.
const DATABASES: [(&str, &[Table]); 3] = [
    ("tasks/runs.sqlite", &[Table::Tasks]),
    ("flows/registry.sqlite", &[Table::Flows]),
    ("state/openclaw.sqlite", &[Table::Tasks, Table::Flows]),
];

type Database = (PathBuf, &'static [Table]);

/// How far one table of one file has been read.
pub(crate) struct Progress<'a> {
    pub file: &'a Path,
    pub table: &'static str,
    pub done: u64,
    pub total: u64,
}

/// What became of OpenClaw's ledger.
#[derive(Default)]
pub(crate) struct Ledger {
    pub tasks: Counts,
    pub flows: Counts,
    /// Results that were still to be delivered, and are dismissed.
    pub undelivered: u64,
    /// Columns that hold something and have no place here, as `table.column`.
    pub left: BTreeSet<String>,
    /// How many values of each other column could not be used.
    pub refused: super::records::Refused,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub new: u64,
    /// Those that the ledger has already. They stay as they are.
    pub present: u64,
    /// Those of the new that had not ended, and are lost.
    pub active: u64,
}

/// The databases that `directory` has.
pub(super) fn databases(directory: &Path) -> Vec<Database> {
    let all = DATABASES.map(|(name, tables)| (directory.join(name), tables));
    all.into_iter().filter(|(path, _)| is_there(path)).collect()
}

/// Each table that is to be read, in order.
pub(super) struct Sources(Vec<(Snapshot, Vec<Table>)>);

impl Sources {
    pub fn open(databases: &[Database]) -> Result<Self, Error> {
        let open = |(path, tables): &Database| {
            let snapshot = Snapshot::take(path)?;
            let found = Vec::from_iter(tables.iter().copied().filter(|it| snapshot.has_table(*it)));
            if found.is_empty() {
                let table = tables[0].name();
                let cause =
                    format!("it has no table {table}, so it is no ledger that turnlane knows");
                return Err(snapshot.unreadable(&cause));
            }
            Ok((snapshot, found))
        };
        databases.iter().map(open).collect::<Result<_, _>>().map(Self)
    }

    pub fn transfer(
        &self,
        intake: &Intake,
        limits: &Limits,
        now: i64,
        watch: &mut dyn FnMut(Progress) -> Result<(), Error>,
    ) -> Result<Ledger, Error> {
        let mut transfer = Transfer { intake, limits, now, ledger: Ledger::default() };
        for (at, (snapshot, tables)) in self.0.iter().enumerate() {
            for &table in tables {
                let (total, filled) = snapshot.survey(table)?;
                transfer.ledger.left.extend(Translator::unread(table, &filled));
                let newer = self.0[at + 1..].iter().find(|(_, tables)| tables.contains(&table));
                let mut tell = |done| {
                    watch(Progress { file: snapshot.path(), table: table.name(), done, total })
                };
                let mut done = 0;
                tell(done)?;
                snapshot.each(table, |row| {
                    transfer.row(snapshot, table, row, newer.map(|(newer, _)| newer))?;
                    done += 1;
                    tell(done)
                })?;
            }
        }
        Ok(transfer.ledger)
    }
}

struct Transfer<'a> {
    intake: &'a Intake,
    limits: &'a Limits,
    now: i64,
    ledger: Ledger,
}

impl Transfer<'_> {
    /// Where OpenClaw has a record twice, that in the `newer` file counts.
    fn row(
        &mut self,
        from: &Snapshot,
        table: Table,
        row: &Row<'_>,
        newer: Option<&Snapshot>,
    ) -> Result<(), Error> {
        let Self { intake, limits, now, ledger } = self;
        let id = row.text(table.key()).unwrap_or_default();
        if newer.map_or(Ok(false), |newer| newer.has(table, &id))? {
            return Ok(());
        }
        let counts = if table == Table::Tasks { &mut ledger.tasks } else { &mut ledger.flows };
        if intake.has(table, &id)? {
            counts.present += 1;
            return Ok(());
        }
        counts.new += 1;
        let unreadable = |problem: String| {
            from.unreadable(&format!("in {} `{}`, {problem}", table.name(), text::line(&id, 80)))
        };
        let mut translator = Translator { row, table, limits, refused: &mut ledger.refused };
        match table {
            Table::Tasks => {
                let (record, route) = translator.task().map_err(unreadable)?;
                counts.active += u64::from(record.status.is_active());
                ledger.undelivered += u64::from(!record.delivery_status.is_settled());
                intake.add_task(&Task::archived(record, route, *now))
            }
            Table::Flows => {
                let mut flow = translator.flow().map_err(unreadable)?;
                counts.active += u64::from(flow.status.is_active());
                let prune_at = flow.archive(*now);
                intake.add_flow(&flow, prune_at)
            }
        }
    }
}
