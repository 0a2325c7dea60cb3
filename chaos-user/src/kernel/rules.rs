//! The run's rules in the kernel, the switch that turns them on, and their lease.

use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{Array, MapData};
use bytemuck::Zeroable;
use chaos_ebpf::{MAX_RULES, Rule, RuleCounts, RunSettings, Settings, Switch, mix};
use itertools::Itertools;

use super::maps::Plain;
use super::now;
use super::programs::Programs;
use crate::experiment::{Fault, Plan, ServiceId, When};
use crate::faults::matchers::mask;
use crate::faults::{Behaviour, Pattern, behaviour, rule_for};

/// How long the rules outlast a pgchaos that has stopped renewing them.
pub const LEASE: Duration = Duration::from_secs(2);

/// Fault `i` is rule `i`, and bit `i` of each set of rules.
pub struct Rules {
    pub faults: Vec<Fault>,
    pub settings: Box<Settings>,
    written: [Rule; MAX_RULES],
    switch: Switch,
    /// The rules that wait for a trigger, and then end the connection.
    triggered_cuts: u32,
    have_fired: u32,
    holds_handshakes: bool,
    seed: u64,
    rule_map: Array<MapData, Plain<Rule>>,
    switch_map: Array<MapData, Plain<Switch>>,
    counts: Array<MapData, Plain<RuleCounts>>,
}

impl Rules {
    pub fn new(
        plan: &Plan,
        (settings, run): (&Settings, RunSettings),
        programs: &mut Programs,
    ) -> Result<Self> {
        let cuts = |fault: &Fault| matches!(behaviour(fault), Behaviour::End(_));
        let mut rules = Self {
            faults: plan.faults.clone(),
            settings: Box::new(*settings),
            written: Zeroable::zeroed(),
            switch: Switch {
                run,
                ..Switch::zeroed()
            },
            triggered_cuts: mask(&plan.faults, |it| it.trigger.when != When::Now && cuts(it)),
            have_fired: 0,
            holds_handshakes: settings.framing != 0 || settings.capture.is_on != 0,
            seed: plan.seed,
            rule_map: programs.take_map("RULES")?,
            switch_map: programs.take_map("SWITCH")?,
            counts: programs.take_map("RULE_COUNTS")?,
        };
        rules.write_switch()?;
        Ok(rules)
    }

    pub fn run_settings(&self) -> &RunSettings {
        &self.switch.run
    }

    pub fn get(&self, fault: usize) -> &Rule {
        &self.written[fault]
    }

    pub fn active(&self) -> u32 {
        self.switch.active
    }

    pub fn awaits_triggered_cut(&self) -> bool {
        self.switch.active & self.triggered_cuts != 0
    }

    pub fn is_on(&self, fault: usize, service: ServiceId) -> bool {
        self.switch.run.rules_of[usize::from(service)] >> fault & 1 != 0
    }

    pub fn faults_on(&self, service: ServiceId) -> impl Iterator<Item = &Fault> {
        let faults = self.faults.iter().enumerate();
        faults.filter_map(move |(index, fault)| self.is_on(index, service).then_some(fault))
    }

    pub fn has_firings_left(&self, fault: usize) -> bool {
        let counts = self.counts.get(&(fault as u32), 0);
        counts.map_or(true, |it| it.0.firings < self.written[fault].times)
    }

    /// The kernel ignores the rule until [`Self::switch_on`].
    pub fn write(
        &mut self,
        fault: usize,
        armed: Duration,
        until: Duration,
        round: u32,
    ) -> Result<()> {
        let mut rule = rule_for(&self.faults[fault], fault, self.seed, armed, until);
        rule.seed = mix(rule.seed, round.into());
        self.store(fault, rule)
    }

    /// A match on which the fault could not act does not use up one of its `times`.
    pub fn give_back_firing(&mut self, fault: usize) -> Result<()> {
        let mut rule = self.written[fault];
        rule.times = rule.times.saturating_add(1);
        // The kernel may read it meanwhile, but only this one word changes.
        self.store(fault, rule)
    }

    /// The faults that must be live before an agent can react to this one's first firing.
    pub fn take_followers(&mut self, leader: usize) -> Vec<usize> {
        let is_first = self.switch.active >> leader & !self.have_fired >> leader & 1 != 0;
        self.have_fired |= 1 << leader;
        let is_due = |it: &Fault| {
            let is_live_at_once = match Pattern::of(it) {
                Pattern::Trips => true,
                Pattern::Pulses => it.skip == 0 && !it.kind.is_act(),
                Pattern::Sweeps => false,
            };
            is_first && it.follows(&self.faults[leader]) && it.at.is_zero() && is_live_at_once
        };
        self.faults.iter().positions(is_due).collect()
    }

    fn store(&mut self, fault: usize, rule: Rule) -> Result<()> {
        let written = self.rule_map.set(fault as u32, Plain(rule), 0);
        written.context("cannot write a rule")?;
        self.written[fault] = rule;
        Ok(())
    }

    pub fn switch_on(&mut self, fault: usize) -> Result<()> {
        self.switch.active |= 1 << fault;
        self.switch.dormant |= u32::from(self.written[fault].is_dormant()) << fault;
        self.write_switch()
    }

    pub fn switch_off(&mut self, faults: &[usize]) -> Result<()> {
        self.switch.active &= !faults.iter().fold(0, |mask, fault| mask | 1 << fault);
        self.write_switch()
    }

    /// A lease that has run out stays so: what it let through cannot be taken back.
    pub fn renew(&mut self, now: Duration) -> Result<()> {
        if self.has_lapsed(now) {
            return Ok(());
        }
        self.switch.lease_until = (now + LEASE).as_nanos() as u64;
        // Were the hold to run out first, a connection could go unread with no lapse to tell of it.
        if self.holds_handshakes {
            self.switch.attended_until = self.switch.lease_until;
        }
        self.write_switch()
    }

    pub fn has_lapsed(&self, now: Duration) -> bool {
        self.switch.lease_until != 0 && now.as_nanos() as u64 > self.switch.lease_until
    }

    pub fn end_lease(&mut self) -> Result<()> {
        (self.switch.lease_until, self.switch.active) = (0, 0);
        self.write_switch()
    }

    /// Lets the kernel go on holding each TLS handshake until its uprobes are attached.
    pub fn renew_handshake_hold(&mut self) -> Result<()> {
        let (now, until) = (now(), Duration::from_nanos(self.switch.attended_until));
        if !self.holds_handshakes || until >= now + LEASE * 3 / 4 {
            return Ok(());
        }
        self.switch.attended_until = (now + LEASE).as_nanos() as u64;
        self.write_switch()
    }

    /// For a server's Unix socket, whose first backends wait for their uprobes in the same way.
    pub fn hold_handshakes(&mut self) -> Result<()> {
        self.holds_handshakes = true;
        self.renew_handshake_hold()
    }

    /// No backend need wait for them any more.
    pub fn note_unix_probes(&mut self) -> Result<()> {
        self.switch.reads_unix_sockets = 1;
        self.write_switch()
    }

    pub fn end_handshake_hold(&mut self) {
        (self.holds_handshakes, self.switch.attended_until) = (false, 0);
        let _otherwise_it_expires = self.write_switch();
    }

    pub fn expect_answers(&mut self) -> Result<()> {
        self.switch.acts = self.switch.acts.wrapping_add(1);
        self.write_switch()
    }

    fn write_switch(&mut self) -> Result<()> {
        let written = self.switch_map.set(0, Plain(self.switch), 0);
        written.context("cannot switch the rules")
    }
}
