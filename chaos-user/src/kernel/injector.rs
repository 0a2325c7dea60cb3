//! One run's presence in the kernel: its rules, their lease, and the connections they apply to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use chaos_ebpf::{MAX_RULES, Rule, Settings, Switch, Totals, mix};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::adopt::describe_target;
use super::cuts::Cuts;
use super::half_cut::Ledger;
use super::maps::{Maps, Plain};
use super::network::Networks;
use super::notice::Notice;
use super::programs::Programs;
use super::relay::Relays;
use super::tracked::Tracked;
use super::{now, requirements};
use crate::experiment::{Fault, Plan};
use crate::faults::{Behaviour, behaviour, rule_for};
use crate::target::{AgentId, Roster};

/// How long the rules outlast a pgchaos that has stopped renewing them.
pub const LEASE: Duration = Duration::from_secs(2);

pub struct Injector {
    pub(super) programs: Programs,
    pub(super) maps: Maps,
    pub(super) networks: Networks,
    pub(super) cuts: Cuts,
    pub(super) relays: Relays,
    pub(super) faults: Vec<Fault>,
    pub(super) port: u16,
    pub(super) tracked: HashMap<u64, Tracked>,
    /// Hit connections whose agents have yet to close their descriptors.
    pub(super) unreleased: HashMap<u64, AgentId>,
    /// Connections that a sweep has picked, with its fault, and not yet got to.
    pub(super) to_sweep: VecDeque<(u64, usize)>,
    /// The processes whose open sockets have been looked for.
    pub(super) examined: HashSet<u32>,
    pub(super) has_followed: bool,
    pub(super) adopted: u64,
    pub(super) notices: Vec<Notice>,
    /// Reading stopped short of a ring's end.
    pub(super) has_backlog: bool,
    rings: [AsyncFd<OwnedFd>; 2],
    rules: [Rule; MAX_RULES],
    switch: Switch,
    seed: u64,
}

impl Injector {
    /// Loads the programs. They see nothing until [`Self::follow`] attaches them.
    pub fn load(plan: &Plan, port: u16, roster: &Roster, ledger: Box<dyn Ledger>) -> Result<Self> {
        let mut settings = Settings {
            port,
            own_pid: std::process::id(),
            token: fastrand::u32(..),
            rule_count: plan.faults.len() as u32,
            ..Settings::zeroed()
        };
        settings.task = requirements::layouts()?.task()?;
        describe_target(roster, &mut settings);
        let diverts = |fault: &Fault| {
            matches!(behaviour(&fault.kind), Behaviour::Relay(_))
                || fault.trigger.after_bytes.is_some()
        };
        let (programs, maps) = Programs::load(&settings, plan.faults.iter().any(diverts))?;
        Ok(Self {
            rings: [watch(&maps.events)?, watch(&maps.segments)?],
            programs,
            maps,
            networks: Networks::default(),
            cuts: Cuts::new(&plan.faults, ledger, settings.token),
            relays: Relays::new(&plan.faults, plan.seed),
            faults: plan.faults.clone(),
            port,
            tracked: HashMap::new(),
            unreleased: HashMap::new(),
            to_sweep: VecDeque::new(),
            examined: HashSet::new(),
            has_followed: false,
            adopted: 0,
            notices: Vec::new(),
            has_backlog: false,
            rules: Zeroable::zeroed(),
            switch: Switch::zeroed(),
            seed: plan.seed,
        })
    }

    pub fn attached(&self) -> Vec<String> {
        self.programs.attached().map(ToString::to_string).collect()
    }

    /// Returns when [`Self::attend`] has something to do.
    pub async fn wait(&self) {
        if self.has_backlog || !self.to_sweep.is_empty() {
            return tokio::task::yield_now().await;
        }
        let due = [self.cuts.next_due(), self.relays.next_due()]
            .into_iter()
            .flatten()
            .min();
        let ready = tokio::select! {
            ready = self.rings[0].readable() => ready,
            ready = self.rings[1].readable() => ready,
            () = tokio::time::sleep(due.unwrap_or_default().saturating_sub(now())), if due.is_some() => return,
        };
        if let Ok(mut ready) = ready {
            ready.clear_ready();
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.programs.flush_log();
        self.notices.append(&mut self.cuts.notices);
        self.notices.append(&mut self.relays.notices);
        std::mem::take(&mut self.notices)
    }

    /// Whether every connection that was picked or held has had its follow-up.
    pub fn is_idle(&self) -> bool {
        !self.has_backlog && self.to_sweep.is_empty() && self.cuts.is_idle()
    }

    /// A lease that has run out stays so: what it let through cannot be taken back.
    pub fn renew(&mut self) -> Result<()> {
        let now = now();
        if self.has_lapsed(now) {
            return Ok(());
        }
        self.switch.lease_until = (now + LEASE).as_nanos() as u64;
        self.write_switch()
    }

    pub fn has_lapsed(&self, now: Duration) -> bool {
        self.switch.lease_until != 0 && now.as_nanos() as u64 > self.switch.lease_until
    }

    /// `round` counts the fault's pulses, each of which draws its chances afresh.
    pub fn switch_on(
        &mut self,
        fault: usize,
        armed: Duration,
        until: Duration,
        round: u32,
    ) -> Result<()> {
        let mut rule = rule_for(&self.faults[fault], fault, self.seed, armed, until);
        rule.seed = mix(rule.seed, round.into());
        self.maps
            .rules
            .set(fault as u32, Plain(rule), 0)
            .context("cannot write a rule")?;
        self.rules[fault] = rule;
        self.relays.switch_on(fault, until);
        self.switch.active |= 1 << fault;
        self.write_switch()
    }

    /// Stops these faults firing. The connections that they have cut stay held.
    pub fn switch_off(&mut self, faults: impl IntoIterator<Item = usize>) -> Result<()> {
        let faults: Vec<usize> = faults.into_iter().collect();
        self.switch.active &= !faults.iter().fold(0, |mask, fault| mask | 1 << fault);
        self.write_switch()?;
        self.to_sweep.retain(|(_, fault)| !faults.contains(fault));
        faults
            .into_iter()
            .for_each(|fault| self.relays.switch_off(fault));
        Ok(())
    }

    /// Picks the open connections that the fault is to end.
    pub fn sweep(&mut self, fault: usize, round: u32) {
        let rule = &self.rules[fault];
        let takes = |connection: &&Tracked| {
            connection.chosen
                && (rule.born_from..rule.born_before).contains(&(connection.born.as_nanos() as u64))
                && rule
                    .probability
                    .comes_up(mix(rule.seed, round.into()), connection.ordinal)
        };
        let mut picked: Vec<&Tracked> = self.tracked.values().filter(takes).collect();
        picked.sort_by_key(|connection| connection.ordinal);
        self.to_sweep
            .extend(picked.iter().map(|connection| (connection.cookie, fault)));
    }

    /// Resets the ends that this fault has kept in the dark.
    pub fn lift(&mut self, fault: usize) {
        self.cuts.lift(Some(fault));
    }

    /// Lets go of everything. The programs stay, only to watch the agents recover.
    pub fn end_lease(&mut self) -> Result<()> {
        self.cuts.lift(None);
        self.switch = Switch::zeroed();
        self.write_switch()
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(self.maps.totals.get(&0, 0)?.0)
    }

    fn write_switch(&mut self) -> Result<()> {
        self.maps
            .switch
            .set(0, Plain(self.switch), 0)
            .context("cannot switch the rules")
    }
}

fn watch(ring: &impl AsFd) -> Result<AsyncFd<OwnedFd>> {
    let ring = ring.as_fd().try_clone_to_owned()?;
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    let watched = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) };
    Ok(watched.map_err(std::io::Error::from)?)
}
