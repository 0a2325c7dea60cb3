//! One run's presence in the kernel: its rules, their lease, and the connections they apply to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use chaos_ebpf::{Control, Event, MAX_RULES, MAX_SERVICES, Rule, Switch, mix};

use super::cuts::Cuts;
use super::haste::Haste;
use super::leftover::Ledger;
use super::maps::{Maps, Plain};
use super::misses::Misses;
use super::network::Networks;
use super::notice::Notice;
use super::now;
use super::pauses::Pauses;
use super::programs::Programs;
use super::relay::Relays;
use super::settings::settings;
use super::taps::Taps;
use super::tracked::Tracked;
use super::transcript::Transcript;
use super::wakers::Wakers;
use crate::experiment::{Fault, Plan, ServiceId, When};
use crate::faults::{Behaviour, behaviour, matchers, rule_for};
use crate::target::{AgentId, Directory, Roster};

/// How long the rules outlast a pgchaos that has stopped renewing them.
pub const LEASE: Duration = Duration::from_secs(2);

pub struct Injector {
    pub(super) programs: Programs,
    pub(super) maps: Maps,
    pub(super) networks: Networks,
    pub(super) cuts: Cuts,
    pub(super) relays: Relays,
    pub(super) pauses: Pauses,
    pub(super) taps: Taps,
    pub(super) transcript: Option<Transcript>,
    pub(super) ledger: Rc<dyn Ledger>,
    pub(super) token: u32,
    pub(super) has_framing: bool,
    pub(super) minds_tls: bool,
    pub(super) faults: Vec<Fault>,
    /// The database's.
    pub(super) port: u16,
    pub(super) directory: Directory,
    pub(super) rules_of: [u32; MAX_SERVICES],
    pub(super) tracked: HashMap<u64, Tracked>,
    /// Hit connections whose agents have yet to close their descriptors.
    pub(super) unreleased: HashMap<u64, (AgentId, ServiceId)>,
    /// Connections that a sweep has picked, with its fault and order, and not yet got to.
    pub(super) to_sweep: VecDeque<(u64, usize, Control)>,
    /// The processes whose open sockets have been looked for.
    pub(super) examined: HashSet<u32>,
    /// Connections that no rule could be applied to, for want of room in a table.
    pub(super) left_alone: HashSet<u64>,
    pub(super) misses: Misses,
    /// Diverted segments that wait for the events before them to be read.
    pub(super) segments: Vec<(Event, Vec<u8>)>,
    pub(super) has_followed: bool,
    pub(super) adopted: u64,
    pub(super) notices: Vec<Notice>,
    /// Reading stopped short of a ring's end.
    pub(super) has_backlog: bool,
    pub(super) haste: Option<Haste>,
    wakers: Wakers,
    pub(super) rules: [Rule; MAX_RULES],
    pub(super) switch: Switch,
    seed: u64,
}

impl Injector {
    /// Loads the programs. They see nothing until [`Self::follow`] attaches them.
    pub fn load(
        plan: &Plan,
        port: u16,
        mut directory: Directory,
        roster: &Roster,
        ledger: Box<dyn Ledger>,
    ) -> Result<Self> {
        directory.add_database(port);
        let ledger: Rc<dyn Ledger> = ledger.into();
        let matchers = matchers::compile(&plan.faults)?;
        let has_framing = matchers.is_some() || plan.transcribes;
        let mut settings = settings(plan, &directory.ports(), roster, has_framing)?;
        settings.transcribes = plan.transcribes.into();
        let diverts = |fault: &Fault| {
            matches!(behaviour(fault), Behaviour::Relay(_)) || fault.trigger.after_bytes.is_some()
        };
        let (mut programs, mut maps) = Programs::load(&settings, plan.faults.iter().any(diverts))?;
        matchers
            .iter()
            .try_for_each(|matchers| maps.write_matchers(matchers))?;
        let mut taps = Taps::default();
        taps.choice = plan.probes;
        let mut injector = Self {
            wakers: Wakers::new(&maps)?,
            transcript: plan
                .transcribes
                .then_some(Transcript::new(programs.take_transcript()?)),
            programs,
            maps,
            networks: Networks::default(),
            cuts: Cuts::new(&plan.faults, ledger.clone(), settings.token),
            pauses: Pauses::new(ledger.clone()),
            taps,
            ledger,
            token: settings.token,
            has_framing: settings.framing != 0,
            minds_tls: settings.minds_tls != 0,
            relays: Relays::new(&plan.faults, plan.seed),
            faults: plan.faults.clone(),
            port,
            directory,
            rules_of: settings.rules_of,
            tracked: HashMap::new(),
            unreleased: HashMap::new(),
            to_sweep: VecDeque::new(),
            examined: HashSet::new(),
            left_alone: HashSet::new(),
            misses: Misses::default(),
            segments: Vec::new(),
            has_followed: false,
            adopted: 0,
            notices: Vec::new(),
            has_backlog: false,
            haste: None,
            rules: Zeroable::zeroed(),
            switch: Switch::zeroed(),
            seed: plan.seed,
        };
        injector.write_directory()?;
        Ok(injector)
    }

    pub fn attached(&self) -> Vec<String> {
        self.programs.attached().map(ToString::to_string).collect()
    }

    /// Returns when [`Self::attend`] has something to do.
    pub async fn wait(&self) {
        if self.has_backlog || self.is_sweeping() {
            return tokio::task::yield_now().await;
        }
        let due = [
            self.cuts.next_due(),
            self.relays.next_due(),
            self.pauses.next_due(),
        ]
        .into_iter()
        .flatten()
        .min();
        self.wakers.wait(due).await;
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.programs.flush_log();
        self.notices.append(&mut self.cuts.notices);
        self.notices.append(&mut self.relays.notices);
        self.notices.append(&mut self.pauses.notices);
        std::mem::take(&mut self.notices)
    }

    /// Whether every connection that was picked or held has had its follow-up.
    pub fn is_idle(&self) -> bool {
        !self.has_backlog && self.to_sweep.is_empty() && self.cuts.is_idle()
    }

    /// Whether a server has yet to confirm that a connection that was cut is gone.
    pub fn is_confirming(&self) -> bool {
        self.cuts.is_confirming()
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
        if matches!(behaviour(&self.faults[fault]), Behaviour::Act) {
            return Ok(());
        }
        self.relays.switch_on(fault, until);
        self.switch.active |= 1 << fault;
        self.switch.dormant |= u32::from(rule.is_dormant()) << fault;
        if self.faults[fault].trigger.when == When::Idle {
            self.look_for_idle(fault);
        }
        self.write_switch()
    }

    /// Tells the kernel that a TLS handshake that it holds will be seen to.
    pub(super) fn promise_attention(&mut self, now: Duration) {
        if self.has_framing
            && !self.taps.are_full
            && Duration::from_nanos(self.switch.attended_until) < now + LEASE * 3 / 4
        {
            self.switch.attended_until = (now + LEASE).as_nanos() as u64;
            if let Err(error) = self.write_switch() {
                self.notices.push(Notice::Doubt(format!("{error:#}")));
            }
        }
    }

    /// Stops these faults firing. The connections that they have cut stay held.
    pub fn switch_off(&mut self, faults: impl IntoIterator<Item = usize>) -> Result<()> {
        let faults: Vec<usize> = faults.into_iter().collect();
        self.switch.active &= !faults.iter().fold(0, |mask, fault| mask | 1 << fault);
        self.write_switch()?;
        self.to_sweep
            .retain(|(_, fault, _)| !faults.contains(fault));
        faults
            .into_iter()
            .for_each(|fault| self.relays.switch_off(fault));
        Ok(())
    }

    /// Resets the ends that this fault has kept in the dark.
    pub fn lift(&mut self, fault: usize) {
        self.cuts.lift(Some(fault));
    }

    /// Lets go of everything. The programs stay, only to watch the agents recover.
    pub fn end_lease(&mut self) -> Result<()> {
        self.relax();
        self.cuts.lift(None);
        self.cuts.latest.discharge();
        self.pauses.resume_due(now(), 0);
        (self.switch.lease_until, self.switch.active) = (0, 0);
        self.write_switch()?;
        if !self.pauses.has_failed {
            self.taps.discharge();
        }
        Ok(())
    }

    pub fn transcript(&self) -> Option<&Transcript> {
        self.transcript.as_ref()
    }

    pub(super) fn write_switch(&mut self) -> Result<()> {
        self.maps
            .switch
            .set(0, Plain(self.switch), 0)
            .context("cannot switch the rules")
    }
}
