//! What some faults need on the server before they are armed: an `error`'s triggers, and a standby.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result};
use chaos_ebpf::mix;

use super::backends::{CLIENTS, backends_of};
use super::failover::start_standby;
use crate::experiment::{Dsn, Kind, Plan, ServerAct, When};
use crate::history::{Event, counted};
use crate::kernel::ConnectionSnapshot;
use crate::observe::changes::triggers::{self, Triggers};
use crate::observe::changes::{self, demotion};
use crate::observe::{OBSERVER, Session};
use crate::sandbox::{ChangeKind, Sandbox, ServerChange, Standby, UndoGuard};

pub struct Preparations {
    pub dsn: Option<Dsn>,
    pub standby: RefCell<Option<Standby>>,
    /// By database.
    triggers: RefCell<HashMap<String, Rc<Triggers>>>,
    changes: RefCell<Vec<Change>>,
}

/// Fails with the privilege that a fault needs and the dsn's role lacks.
pub async fn require_privileges(plan: &Plan, dsn: &Dsn) -> Result<()> {
    for kind in plan.faults.iter().map(|it| &it.kind) {
        if kind.raises() {
            triggers::require_privileges(&Session::open(dsn, OBSERVER).await?).await?;
        } else if *kind == Kind::Demote {
            demotion::require_possible(&Session::open(dsn, OBSERVER).await?).await?;
        }
    }
    Ok(())
}

pub fn error_of(plan: &Plan, index: usize) -> Option<triggers::Error> {
    let fault = &plan.faults[index];
    let ServerAct::Raise { sqlstate, message } = fault.kind.server_act()? else {
        return None;
    };
    Some(triggers::Error {
        // Another run on the same database has other keys, whatever its seed.
        key: (mix(std::process::id().into(), index as u64) >> 33) as i32,
        is_at_commit: fault.trigger.when == When::BeforeCommit,
        sqlstate,
        message,
    })
}

impl Preparations {
    pub fn new(dsn: Option<Dsn>) -> Self {
        Self {
            dsn,
            standby: RefCell::default(),
            triggers: RefCell::default(),
            changes: RefCell::default(),
        }
    }

    /// `connections` are the target's. Gives notes, or a failure.
    pub async fn make(
        self: Rc<Self>,
        plan: &Plan,
        sandbox: &Sandbox,
        connections: Vec<ConnectionSnapshot>,
    ) -> Vec<Event> {
        let making = async {
            let dsn = self.dsn.as_ref().context("there is no dsn")?;
            let notes = self.add_triggers(plan, sandbox, dsn, &connections).await;
            let notes = notes.context("cannot add the triggers that raise the error")?;
            for fault in &plan.faults {
                if let Kind::Failover { lag } = fault.kind {
                    let standby = start_standby(sandbox, dsn, lag).await;
                    self.standby
                        .replace(Some(standby.context("cannot start a standby")?));
                }
            }
            anyhow::Ok(notes)
        };
        match making.await {
            Ok(notes) => notes.into_iter().map(|text| Event::Note { text }).collect(),
            Err(error) => vec![Event::Failure {
                text: format!("{error:#}"),
            }],
        }
    }

    /// In the dsn's database and in those that the target is connected to, as a test suite is to its own.
    async fn add_triggers(
        &self,
        plan: &Plan,
        sandbox: &Sandbox,
        dsn: &Dsn,
        connections: &[ConnectionSnapshot],
    ) -> Result<Vec<String>> {
        let errors = Vec::from_iter((0..plan.faults.len()).filter_map(|it| error_of(plan, it)));
        let mut notes = Vec::new();
        if errors.is_empty() {
            return Ok(notes);
        }
        let session = Session::open(dsn, OBSERVER).await?;
        let used = backends_of(connections, session.run(CLIENTS).await?, dsn.port()).into_iter();
        let mut databases = BTreeSet::from_iter(used.map(|it| it.database));
        databases.extend(session.column("select current_database()").await?);
        for database in databases {
            let mut dsn = dsn.clone();
            dsn.set("dbname", &database);
            let (session, name) = Change::open_session(&dsn).await?;
            let kind = ChangeKind::Triggers;
            let change = Change::record(plan, sandbox, &session, name.clone(), kind)?;
            self.changes.borrow_mut().push(change);
            let (triggers, failed) = Triggers::install(session, &name, &errors).await?;
            notes.extend(failed.first().map(|(table, cause)| {
                let count = counted(failed.len() as u64, "table");
                format!("the error cannot be raised on {count} that got no trigger, such as {table}: {cause}")
            }));
            self.triggers.borrow_mut().insert(database, triggers.into());
        }
        Ok(notes)
    }

    /// Those in this database, or in any. Their session is opened again if a fault has ended it.
    pub async fn triggers(&self, database: Option<&str>) -> Result<Rc<Triggers>> {
        let is_wanted = |name: &&String| database.is_none_or(|it| it == *name);
        let name = self.triggers.borrow().keys().find(is_wanted).cloned();
        let name = name.with_context(|| {
            format!(
                "the agent uses the database {}, which has no triggers to raise the error; give its dsn",
                database.unwrap_or_default()
            )
        })?;
        let triggers = self.triggers.borrow()[&name].clone();
        if !triggers.session.is_closed() {
            return Ok(triggers);
        }
        let triggers = Rc::new(triggers.reconnected().await?);
        self.triggers.borrow_mut().insert(name, triggers.clone());
        Ok(triggers)
    }

    /// What cannot be removed yet raises nothing, and stays in the journal for the run's end.
    pub async fn remove(self: Rc<Self>) {
        self.triggers.take();
        for change in self.changes.take() {
            if let Err(error) = change.undo().await {
                tracing::debug!("{error:#}");
            }
        }
    }
}

/// A change to the server, with its entry in the journal.
pub struct Change(ServerChange, Option<UndoGuard>);

impl Change {
    /// With its name. It comes before the entry, so that whoever undoes that can end it.
    pub async fn open_session(dsn: &Dsn) -> Result<(Session, String)> {
        let name = changes::new_name();
        Ok((Session::open(dsn, &name).await?, name))
    }

    /// Call this before making it.
    pub fn record(
        plan: &Plan,
        sandbox: &Sandbox,
        session: &Session,
        name: String,
        kind: ChangeKind,
    ) -> Result<Self> {
        // Whoever undoes it has another working directory.
        let mut dsn = session.dsn.clone();
        for key in [
            "passfile",
            "sslcert",
            "sslkey",
            "sslrootcert",
            "sslcrl",
            "sslcrldir",
        ] {
            if let Some(path) = dsn.get(key).and_then(|it| std::fs::canonicalize(it).ok()) {
                dsn.set(key, &path.to_string_lossy());
            }
        }
        let dsn = dsn.export();
        let change = ServerChange { dsn, name, kind };
        // An entry could never be undone once its server has been thrown away.
        let guard =
            (!plan.postgres.is_thrown_away()).then(|| sandbox.record_change(change.clone()));
        Ok(Self(change, guard.transpose()?))
    }

    pub async fn undo(self) -> Result<()> {
        changes::undo(&self.0).await?;
        self.1.into_iter().for_each(UndoGuard::done);
        Ok(())
    }
}
