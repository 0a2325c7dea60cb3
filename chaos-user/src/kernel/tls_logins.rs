//! Answers a TLS login in the server's place, so that an `error` arrives inside the encryption.
//!
//! The server's end is reset at the ClientHello. From then on the kernel copies out what the agent
//! sends, and forged segments carry the answers. Nothing is acknowledged but with an answer, so an
//! agent whose pgchaos dies has something to send again, and gets the server's reset.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chaos_ebpf::{Control, Event, ahead};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection};

use super::notice::{Hit, Notice};
use super::tracked::Tracked;
use crate::experiment::Fault;
use crate::faults::{Behaviour, Cut, Side, answers_login, behaviour};

const TIME_TO_LOG_IN: Duration = Duration::from_secs(5);

pub struct TlsLogins {
    token: u32,
    /// Made only for a run that needs it.
    config: Option<Arc<ServerConfig>>,
    /// Each fault's ErrorResponse, if it answers logins.
    responses: Vec<Option<Vec<u8>>>,
    logins: HashMap<u64, Login>,
    /// Those whose agent's end is now to be closed, as after any FATAL.
    pub over: Vec<(Tracked, Hit)>,
    pub notices: Vec<Notice>,
}

struct Login {
    connection: Tracked,
    hit: Hit,
    tls: ServerConnection,
    /// The sequence numbers that come next, to the agent and from it.
    next: Option<(u32, u32)>,
    until: Duration,
}

impl TlsLogins {
    pub fn new(faults: &[Fault], token: u32) -> Result<Self> {
        let response = |fault| match behaviour(fault) {
            Behaviour::End(ending) if answers_login(fault) => ending.message().map(Vec::from),
            _ => None,
        };
        let config = faults.iter().any(answers_login).then(self_signed);
        Ok(Self {
            token,
            config: config.transpose().context("cannot make a certificate")?,
            responses: faults.iter().map(response).collect(),
            logins: HashMap::new(),
            over: Vec::new(),
            notices: Vec::new(),
        })
    }

    pub fn has(&self, cookie: u64) -> bool {
        self.logins.contains_key(&cookie)
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.logins.values().map(|it| it.until).min()
    }

    /// False if this cut is not of a TLS login that is to be answered.
    pub fn begin(&mut self, connection: &Tracked, hit: &Hit, event: &Event) -> bool {
        let is_wanted = event.encrypted != 0 && self.responses[hit.fault].is_some();
        let config = self.config.clone().filter(|_| is_wanted);
        let Some(Ok(tls)) = config.map(ServerConnection::new) else {
            return false;
        };
        let login = Login {
            connection: connection.clone(),
            hit: hit.clone(),
            tls,
            next: None,
            until: hit.at + TIME_TO_LOG_IN,
        };
        self.logins.insert(connection.cookie, login);
        true
    }

    pub fn note_numbers(&mut self, event: &Event) {
        let login = self.logins.get_mut(&event.cookie);
        if let Some(login) = login.filter(|it| it.next.is_none())
            && let Err(error) = login.take_over(event, self.token)
        {
            self.give_up(event.cookie, &format!("{error:#}"));
        }
    }

    pub fn take(&mut self, event: &Event, payload: &[u8]) {
        let Some(login) = self.logins.get_mut(&event.cookie) else {
            return;
        };
        let response = self.responses[login.hit.fault].as_deref();
        match login.answer(event.packet.seq, payload, response.unwrap_or_default()) {
            Ok(false) => {}
            Ok(true) => self.end(event.cookie),
            Err(error) => self.give_up(event.cookie, &format!("{error:#}")),
        }
    }

    pub fn poll(&mut self, now: Duration) {
        let late = self.logins.iter().filter(|(_, it)| it.until <= now);
        for cookie in Vec::from_iter(late.map(|(&cookie, _)| cookie)) {
            self.give_up(cookie, "the agent did not finish the handshake");
        }
    }

    pub fn note_closed(&mut self, cookie: u64) {
        if self.has(cookie) {
            self.give_up(cookie, "the agent closed the connection");
        }
    }

    fn give_up(&mut self, cookie: u64, cause: &str) {
        self.notices.push(Notice::Doubt(format!(
            "an `error` at login did not reach its agent under TLS, which saw the handshake fail: {cause}. pgchaos answers with a certificate of its own, so connect without verifying that, as with sslmode=require and no root certificate"
        )));
        self.end(cookie);
    }

    fn end(&mut self, cookie: u64) {
        let ended = self.logins.remove(&cookie);
        self.over.extend(ended.map(|it| (it.connection, it.hit)));
    }
}

impl Login {
    fn take_over(&mut self, event: &Event, token: u32) -> Result<()> {
        self.next = Some((event.numbers.rcv_nxt, event.numbers.snd_nxt));
        if event.translated != 0 {
            self.connection.network.bypass_nat()?;
        }
        self.connection.send(&Cut::of(event).resets_for_server())?;
        self.connection.send_control(Control::Drain, token)?;
        Ok(self.connection.send(&[Cut::nudge(event.numbers)])?)
    }

    /// True once the error has been sent.
    fn answer(&mut self, seq: u32, payload: &[u8], response: &[u8]) -> Result<bool> {
        let (to_agent, from_agent) = self.next.as_mut().context("its bytes came too soon")?;
        // TCP sends again what lies beyond a gap.
        if ahead(*from_agent, seq) != 0 {
            return Ok(false);
        }
        let mut fresh = (payload.get(ahead(seq, *from_agent) as usize..)).unwrap_or_default();
        *from_agent = from_agent.wrapping_add(fresh.len() as u32);
        let mut startup = Vec::new();
        while !fresh.is_empty() {
            ensure!(self.tls.read_tls(&mut fresh)? != 0, "the agent ended TLS");
            self.tls.process_new_packets()?;
            let _would_block_at_its_end = self.tls.reader().read_to_end(&mut startup);
        }
        if !startup.is_empty() {
            self.tls.writer().write_all(response)?;
        }
        let mut answer = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut answer)?;
        }
        *to_agent =
            self.connection
                .send_bytes(Side::Agent, *to_agent, *from_agent, u16::MAX, &answer)?;
        Ok(!startup.is_empty())
    }
}

#[expect(
    deprecated,
    reason = "the key protects nothing, and ring is what the rest uses"
)]
fn self_signed() -> Result<Arc<ServerConfig>> {
    let made = rcgen::generate_simple_self_signed(["pgchaos".into()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config.into())
}
