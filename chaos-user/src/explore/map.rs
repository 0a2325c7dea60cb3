//! `map.json`. This is a stored format: add to it, rename nothing.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::point::{FaultKind, InjectionPoint};
use super::reaches::Reach;
use super::role::Role;
use super::suite::Tests;
use crate::experiment::{Selection, When};
use crate::history::{Grounds, Sighting, Source, StatementStats, Transaction, Verdict, Work};

pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "map.json";
/// Stands for the statement of the one cell that aims at none.
pub const ANY_REQUEST: &str = "(every request)";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Map {
    pub format: u32,
    pub name: String,
    pub version: String,
    pub seed: u64,
    /// What `--resume` must find unchanged.
    pub experiment: String,
    /// The `id` in the `inputs.json` that lists the code behind the cells.
    #[serde(default)]
    pub inputs: Option<String>,
    /// Where the command ran. A `source` is relative to it.
    #[serde(default)]
    pub folder: PathBuf,
    /// How many agents each run starts.
    #[serde(default)]
    pub agents: u32,
    /// The seconds of `--record`.
    #[serde(default)]
    pub record: Option<f64>,
    /// With `[compare]`: what the references showed, and what is left out of the comparison.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeatable: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<String>,
    /// The seconds that the work took in the first reference.
    #[serde(skip)]
    pub lasts: f64,
    #[serde(skip)]
    pub selection: Selection,
    pub kinds: Vec<FaultKind>,
    pub verdict: Option<Verdict>,
    pub exit: u8,
    pub seconds: f64,
    pub statements: Vec<Statement>,
    pub transactions: Vec<Transaction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reaches: Vec<Reach>,
    /// Only for a suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Tests>,
    pub can_count_rows: bool,
    pub cells: Vec<Cell>,
    pub causes: Vec<Cause>,
    /// The cells that have not been run.
    pub left: Vec<InjectionPoint>,
    pub notes: Vec<String>,
    /// Why the map cannot say "held", its cells aside.
    pub doubts: Vec<String>,
    pub errors: Vec<String>,
    /// The doubts about what the runs heard, which `--resume` must not forget.
    #[serde(default)]
    pub limits: Vec<String>,
    /// By a statement's text: its index in `statements`, and how many transactions it is part of.
    #[serde(skip)]
    pub(super) index: HashMap<String, (usize, usize)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    #[serde(flatten)]
    pub seen: Sighting,
    pub role: Role,
    /// The fault after which it first ran.
    pub after: Option<InjectionPoint>,
    /// How many of its occurrences have been cut.
    #[serde(default)]
    pub tried: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    #[serde(flatten)]
    pub point: InjectionPoint,
    /// Where the user's code sent the statement, and the frames that led there, innermost first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Source>,
    pub verdict: Verdict,
    /// As in the `report.json` of the run that `report` shows.
    pub findings: Vec<Value>,
    pub doubts: Vec<String>,
    /// `KIND: SUMMARY` of each finding that this cell leaves to the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noted: Vec<String>,
    pub runs: u32,
    pub failed_runs: u32,
    /// Both are relative to the map's folder.
    pub report: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repro: Option<String>,
}

/// Failing cells that one mistake explains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub finding: String,
    /// Indexes into `cells`. The first is the one that shows it best, and gives the next four.
    pub cells: Vec<usize>,
    pub summary: String,
    pub cure: String,
    pub repro: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The baseline has it too.
    pub is_known: bool,
}

impl Cell {
    /// The name of its folder and of its repro.
    pub fn name(&self) -> &str {
        self.report.split('/').nth(1).unwrap_or_default()
    }

    pub fn stack(&self) -> impl Iterator<Item = &Source> {
        self.source.iter().chain(&self.callers)
    }

    /// The kinds of its findings, each once.
    pub fn finding_kinds(&self) -> Vec<&str> {
        let kinds = self.findings.iter().filter_map(|it| it["kind"].as_str());
        let mut kinds: Vec<_> = kinds.collect();
        kinds.dedup();
        kinds
    }

    /// The first of that kind.
    pub fn finding(&self, kind: &str) -> Option<&Value> {
        self.findings.iter().find(|it| it["kind"] == kind)
    }
}

impl Map {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let stored: Value = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(stored["cells"].is_array(), "it is no map of `explore`");
            ensure!(
                stored["format"] == FORMAT,
                "it is in format {}, and this version of pgchaos reads format {FORMAT}",
                stored["format"]
            );
            let mut map: Self = serde_json::from_value(stored)?;
            map.make_index();
            Ok(map)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn statement(&self, text: &str) -> Option<&Statement> {
        self.statements.get(self.index.get(text)?.0)
    }

    pub fn transactions_with(&self, text: &str) -> usize {
        self.index.get(text).map_or(0, |&(_, count)| count)
    }

    fn make_index(&mut self) {
        let texts = self.statements.iter().map(|it| it.seen.text.clone());
        self.index = texts.zip((0..).map(|index| (index, 0))).collect();
        for text in self.transactions.iter().flat_map(|it| &it.statements) {
            if let Some((_, count)) = self.index.get_mut(text) {
                *count += 1;
            }
        }
    }

    pub fn cell(&self, point: &InjectionPoint) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.point == *point)
    }

    /// Adds the statements that are new, from a run under this fault. True if there were any.
    pub fn learn(&mut self, heard: StatementStats, under: Option<&InjectionPoint>) -> bool {
        let mut news = heard.statements;
        news.retain(|seen| self.statement(&seen.text).is_none());
        let texts: HashSet<_> = news.iter().map(|seen| &seen.text).collect();
        let is_new = |text: &String| texts.contains(text);
        let transactions = heard.transactions.into_iter();
        self.transactions
            .extend(transactions.filter(|it| it.statements.iter().any(is_new)));
        self.can_count_rows &= !heard.in_the_agent;
        let has_news = !news.is_empty();
        self.statements
            .extend(news.into_iter().map(|seen| Statement {
                role: Role::of(&seen),
                after: under.filter(|_| seen.follows_a_hit).cloned(),
                seen,
                tried: 0,
            }));
        self.make_index();
        has_news
    }

    /// Whether the statement is sent only after a fault.
    pub fn is_recovery(&self, text: &str) -> bool {
        self.statement(text).is_some_and(|it| it.after.is_some())
    }

    /// A statement of a recovery may depend on a race, and so may how often a worker sends any. A cell
    /// that misses such a statement is only noted.
    pub fn has_missed(&self, cell: &Cell) -> bool {
        let point = &cell.point;
        let own_fault = match self.work {
            None if self.is_recovery(&point.statement) => "fault 2 (",
            Some(Work::Worker | Work::Server)
                if point.occurrence > Some(1) || point.when == When::Request =>
            {
                "fault 1 ("
            }
            _ => return false,
        };
        cell.verdict == Verdict::Inconclusive
            && cell.doubts.iter().any(|it| it.starts_with(own_fault))
    }

    pub fn count_tried(&mut self) {
        let fired = self.cells.iter().filter(|cell| !self.has_missed(cell));
        let cut: HashSet<_> = fired
            .map(|it| (&it.point.statement, (it.point.occurrence, &it.point.test)))
            .collect();
        self.statements.iter_mut().for_each(|it| it.tried = 0);
        for (index, _) in cut.iter().filter_map(|(text, _)| self.index.get(*text)) {
            self.statements[*index].tried += 1;
        }
    }

    pub fn open_cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(|cell| {
            matches!(cell.verdict, Verdict::Inconclusive | Verdict::Aborted)
                && !self.has_missed(cell)
        })
    }

    pub fn judge(&mut self) {
        let mut cells = self.cells.iter();
        let is_open = self.open_cells().next().is_some() || !self.left.is_empty();
        let (verdict, exit) = Verdict::weigh(Grounds {
            abort: cells.any(|cell| cell.verdict == Verdict::Aborted),
            finding: self.causes.iter().any(|cause| !cause.is_known),
            doubt: is_open || !self.doubts.is_empty(),
            failure: !self.errors.is_empty(),
        });
        (self.verdict, self.exit) = (Some(verdict), exit);
    }
}
