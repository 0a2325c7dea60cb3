//! What an agent sends on one connection, from segments to events.

use std::net::SocketAddr;

use chaos_ebpf::{ahead, is_client_hello};

use super::hosts::host_of;
use super::http::{Found, Request, Requests};
use super::tls::{Plaintexts, Records};
use crate::history::{Call, Event, Unseen};

pub struct Stream {
    agent: Option<String>,
    pub server: SocketAddr,
    /// The host and port that the agent last asked a proxy for.
    pub target: Option<(String, u16)>,
    /// What the agent last called the server, or the target.
    pub name: Option<String>,
    next_offset: u32,
    tls: Option<Records>,
    requests: Requests,
}

impl Stream {
    pub fn new(agent: Option<String>, server: SocketAddr) -> Self {
        Self {
            agent,
            server,
            target: None,
            name: None,
            next_offset: 0,
            tls: None,
            requests: Requests::default(),
        }
    }

    /// `captured` is the start of the segment's `len` bytes. What TCP sends again is passed over.
    pub fn read(
        &mut self,
        (offset, len): (u32, u32),
        captured: &[u8],
        plaintexts: &mut Plaintexts,
    ) -> Vec<Event> {
        let (mut found, end) = (Vec::new(), offset.wrapping_add(len));
        let known = ahead(offset, self.next_offset) as usize;
        self.skip_to(offset, &mut found);
        let fresh = captured.get(known..).unwrap_or_default();
        // After a proxy's CONNECT, TLS starts in the middle of the stream.
        if self.requests.is_between_requests() && is_client_hello(fresh) {
            self.tls.get_or_insert_default();
        }
        match &mut self.tls {
            Some(records) => records.read(fresh, plaintexts, &mut self.requests, &mut found),
            None => self.requests.read(fresh, &mut found),
        }
        self.next_offset = self.next_offset.wrapping_add(fresh.len() as u32);
        self.skip_to(end, &mut found);
        self.events(found)
    }

    pub fn finish(&mut self) -> Vec<Event> {
        let mut found = Vec::new();
        self.requests.finish(&mut found);
        self.events(found)
    }

    fn skip_to(&mut self, offset: u32, found: &mut Vec<Found>) {
        let len = ahead(self.next_offset, offset);
        self.next_offset = self.next_offset.wrapping_add(len);
        match &mut self.tls {
            Some(records) => records.skip(len as usize, &mut self.requests, found),
            None => self.requests.skip(len.into(), found),
        }
    }

    fn events(&mut self, found: Vec<Found>) -> Vec<Event> {
        let event = |found| match found {
            Found::Request(request) => self.call(request).map(Event::Call),
            Found::Name(name) => {
                self.name = Some(name);
                None
            }
            Found::Unseen(why, bytes) => {
                let (host, port) = self.place();
                let to = Some(format!("{host}:{port}"));
                Some(Event::UnseenTraffic(Unseen { to, why, bytes }))
            }
        };
        found.into_iter().filter_map(event).collect()
    }

    /// CONNECT only opens a tunnel for calls.
    fn call(&mut self, request: Request) -> Option<Call> {
        match request.target {
            Some(target) => (self.target, self.name) = (Some(target), None),
            None => self.name = request.host.or(self.name.take()),
        }
        let (host, port) = self.place();
        (request.method != "CONNECT").then(|| Call {
            agent: self.agent.clone(),
            method: request.method,
            host,
            port,
            path: request.path,
            key: request.key,
        })
    }

    fn place(&self) -> (String, u16) {
        let server = || (host_of(self.server.ip()), self.server.port());
        let (host, port) = self.target.clone().unwrap_or_else(server);
        (self.name.clone().unwrap_or(host), port)
    }
}
