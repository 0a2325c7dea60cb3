//! A database at one moment, as a file of COPY's text for each table and a manifest.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::catalog::{self, Column, ColumnKind, Object, Sequences, Table, TableName, quoted};
use super::ignore::{Ignore, spelling};
use crate::experiment::{Dsn, Refusal};
use crate::observe::database::{Database, Reading};

const MOST_ROWS: u64 = 5_000_000;
const MOST_BYTES: u64 = 1 << 30;
const MANIFEST: &str = "manifest.json";
const TABLE_LIMIT: Duration = Duration::from_secs(300);
const LOCK_LIMIT: &str = "set local lock_timeout = '10s'";
const WRITE_BYTES: usize = 1 << 18;

/// The data and the schema of a database at one moment, as files in a folder.
pub struct Snapshot {
    pub(super) folder: PathBuf,
    pub(super) manifest: Manifest,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub tables: Vec<StoredTable>,
    pub objects: Vec<Object>,
    pub sequences: Sequences,
    pub agents: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredTable {
    pub table: Table,
    pub file: String,
    pub rows: u64,
    pub bytes: u64,
    /// Of the file's bytes.
    pub digest: u64,
}

impl Snapshot {
    /// `agents` are the texts that name an agent in this run. The caller removes `folder`.
    pub async fn take(
        dsn: &Dsn,
        ignore: &[String],
        agents: &[String],
        folder: &Path,
    ) -> Result<Self> {
        let mut private = fs::DirBuilder::new();
        (private.recursive(true).mode(0o700).create(folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let database = Database::new(dsn.clone());
        let settings = format!("{}; {LOCK_LIMIT}", catalog::SETTINGS);
        let reading = Reading::begin(&database, TABLE_LIMIT, &settings).await?;
        let tables: Vec<Table> = catalog::read(&reading, catalog::TABLES).await?;
        let mut manifest = Manifest {
            tables: Vec::new(),
            objects: catalog::read(&reading, catalog::OBJECTS).await?,
            sequences: catalog::read(&reading, catalog::SEQUENCES).await?,
            agents: agents.to_vec(),
        };
        let (ignore, mut room) = (Ignore::new(ignore), (MOST_ROWS, MOST_BYTES));
        for table in tables.into_iter().filter(|it| !ignore.has_table(&it.name)) {
            let name = spelling(&table.name.to_string());
            let file = format!("{}.copy", manifest.tables.len());
            let stored = timeout(TABLE_LIMIT, copy(&reading, table, folder, file, room)).await;
            let stored = (stored.context("Postgres did not answer").flatten()).with_context(|| {
                format!("cannot read the table `{name}` to compare it; `--ignore` leaves a table out")
            })?;
            let left = (room.0.checked_sub(stored.rows)).zip(room.1.checked_sub(stored.bytes));
            manifest.tables.push(stored);
            room = left.ok_or_else(|| too_large(&manifest.tables))?;
        }
        reading.end().await?;
        tokio::fs::write(folder.join(MANIFEST), serde_json::to_vec(&manifest)?).await?;
        let folder = std::path::absolute(folder)?;
        Ok(Self { folder, manifest })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)?);
        Ok(Self {
            manifest: read()
                .with_context(|| format!("cannot read the snapshot in {}", folder.display()))?,
            folder: std::path::absolute(folder)?,
        })
    }

    pub(super) fn table(&self, name: &TableName) -> Option<Stored<'_>> {
        self.tables().find(|it| it.table().name == *name)
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Stored<'_>> {
        (self.manifest.tables.iter()).map(|entry| Stored {
            snapshot: self,
            entry,
        })
    }
}

/// One table of one snapshot.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub snapshot: &'a Snapshot,
    pub entry: &'a StoredTable,
}

impl<'a> Stored<'a> {
    pub fn table(self) -> &'a Table {
        &self.entry.table
    }

    pub fn rows(self) -> u64 {
        self.entry.rows
    }

    pub fn path(self) -> PathBuf {
        self.snapshot.folder.join(&self.entry.file)
    }

    /// Whether the two have the same rows in the same order, so that neither need be read.
    pub fn is_copy_of(self, other: Stored) -> bool {
        let names =
            |it: Stored<'_>| Vec::from_iter(it.table().columns.iter().map(|it| it.name.clone()));
        self.entry.digest == other.entry.digest && names(self) == names(other)
    }
}

/// Stops at the first row beyond `room`, which is in rows and bytes.
async fn copy(
    reading: &Reading<'_>,
    table: Table,
    folder: &Path,
    file: String,
    room: (u64, u64),
) -> Result<StoredTable> {
    let columns: Vec<_> = table.columns.iter().map(selected).collect();
    let (columns, source) = (columns.join(", "), table.source());
    let sql = format!("copy (select {columns} from {source}) to stdout");
    let mut stream = pin!(reading.copy_out(&sql).await?);
    let (mut rows, mut bytes, mut hasher) = (0, 0, DefaultHasher::new());
    let (mut pending, mut output) = (Vec::new(), None);
    loop {
        let data = stream.try_next().await.map_err(|it| reading.explain(&it))?;
        if let Some(data) = &data {
            rows += memchr::memchr_iter(b'\n', data).count() as u64;
            bytes += data.len() as u64;
            pending.extend_from_slice(data);
        }
        let is_last = data.is_none() || rows > room.0 || bytes > room.1;
        // An empty table has no file.
        if pending.len() >= WRITE_BYTES || is_last && !pending.is_empty() {
            let output = match &mut output {
                Some(output) => output,
                None => output.insert(tokio::fs::File::create(folder.join(&file)).await?),
            };
            hasher.write(&pending);
            output.write_all(&pending).await?;
            output.flush().await?;
            pending.clear();
        }
        if is_last {
            let digest = hasher.finish();
            return Ok(StoredTable {
                table,
                file,
                rows,
                bytes,
                digest,
            });
        }
        // Rows that have arrived are ready at once, and must not starve the heartbeat.
        tokio::task::consume_budget().await;
    }
}

/// Long binary values stay in the server.
fn selected(column: &Column) -> String {
    let name = quoted(&column.name);
    match column.kind {
        ColumnKind::Bytes => {
            format!("case when octet_length({name}) > 32 then sha256({name}) else {name} end")
        }
        _ => name,
    }
}

fn too_large(tables: &[StoredTable]) -> Refusal {
    let share = |it: &&StoredTable| (it.rows * MOST_BYTES).max(it.bytes * MOST_ROWS);
    let largest = tables.iter().max_by_key(share);
    let largest = largest.map_or_else(String::new, |it| spelling(&it.table.name.to_string()));
    Refusal::new(format!(
        "the database is too large to compare: it has over {} million rows or {} GiB\n\
         leave out its large tables, as with `--ignore {}`, or set up less data",
        MOST_ROWS / 1_000_000,
        MOST_BYTES >> 30,
        shlex::try_quote(&largest).unwrap_or_default(),
    ))
}
