//! Which service is at which address, kept fresh as host names change their addresses.
//!
//! The C library's resolver blocks, for seconds at worst. So each name has a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind::TimedOut};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use chaos_ebpf::DATABASE;

use crate::experiment::{Plan, Refusal, ServiceId};

const BETWEEN_LOOKUPS: Duration = Duration::from_secs(1);
/// Enough for the resolver to give up on its first server and ask the second.
const PATIENCE: Duration = Duration::from_secs(15);

/// A host, or any host, and a port.
pub type Location = (Option<IpAddr>, u16);

type Answer = (ServiceId, io::Result<Vec<Location>>);

pub struct Resolver {
    /// A location stays when its name loses it, since agents keep answers for longer.
    owners: BTreeMap<Location, ServiceId>,
    latest: BTreeMap<ServiceId, Vec<Location>>,
    answers: Receiver<Answer>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum AddressChange {
    Gained(ServiceId, Vec<Location>),
    /// The first service's name leads to where the second is, which keeps the location.
    Overlaps(ServiceId, ServiceId),
    Unresolved(ServiceId),
}

impl Resolver {
    /// Waits for each name's first answer.
    pub fn open(plan: &Plan) -> Result<Self, Refusal> {
        let (sender, answers) = channel();
        for (id, service) in (1..).zip(&plan.services) {
            let (host, port) = (service.address.host.clone(), service.address.port);
            keep_asking(id, host, port, sender.clone());
        }
        let mut first = BTreeMap::new();
        let deadline = std::time::Instant::now() + PATIENCE;
        while first.len() < plan.services.len()
            && let Some(left) = deadline.checked_duration_since(std::time::Instant::now())
            && let Ok((id, answer)) = answers.recv_timeout(left)
        {
            first.entry(id).or_insert(answer);
        }
        let mut resolver = Self {
            owners: BTreeMap::new(),
            latest: BTreeMap::new(),
            answers,
        };
        for (id, service) in (1..).zip(&plan.services) {
            let answer = first.remove(&id).unwrap_or(Err(TimedOut.into()));
            let locations = answer.map_err(|error| {
                Refusal(format!(
                    "the host of the service {service} does not resolve: {error}\n  \
                     help: pgchaos asks its own host's resolver, not a container's. Give an IP address, or the port alone for any host"
                ))
            })?;
            if let Some(AddressChange::Overlaps(_, other)) = resolver.take(id, locations).first() {
                return Err(Refusal(format!(
                    "the services {} and {service} share an address and a port, so no fault could tell them apart\n  help: keep one of them",
                    plan.service_name(*other)
                )));
            }
        }
        Ok(resolver)
    }

    /// The database has its port on every host that no other service claims.
    pub fn add_database(&mut self, port: u16) {
        self.owners.entry((None, port)).or_insert(DATABASE);
    }

    pub fn entries(&self) -> impl Iterator<Item = (Location, ServiceId)> {
        self.owners.iter().map(|(&location, &id)| (location, id))
    }

    pub fn hosts_of(&self, id: ServiceId) -> Vec<IpAddr> {
        let own = self.entries().filter(|&(_, owner)| owner == id);
        own.filter_map(|((host, _), _)| host).collect()
    }

    /// Each once.
    pub fn ports(&self) -> Vec<u16> {
        let ports = BTreeSet::from_iter(self.owners.keys().map(|&(_, port)| port));
        ports.into_iter().collect()
    }

    /// As the kernel finds it for a new connection.
    pub fn service_at(&self, host: IpAddr, port: u16) -> Option<ServiceId> {
        let mut locations = [(Some(host), port), (None, port)].into_iter();
        locations.find_map(|location| self.owners.get(&location).copied())
    }

    /// Takes in the answers that have come, and waits for none.
    pub fn refresh(&mut self) -> Vec<AddressChange> {
        let mut changes = Vec::new();
        while let Ok((id, answer)) = self.answers.try_recv() {
            match answer {
                Ok(locations) => changes.extend(self.take(id, locations)),
                Err(_) => changes.push(AddressChange::Unresolved(id)),
            }
        }
        changes
    }

    /// Gives any overlap first.
    fn take(&mut self, id: ServiceId, locations: Vec<Location>) -> Vec<AddressChange> {
        let (mut changes, mut gained) = (Vec::new(), Vec::new());
        for &location in &locations {
            match self.owners.get(&location) {
                Some(&owner) if owner == id => {}
                Some(&owner) if self.latest[&owner].contains(&location) => {
                    changes.push(AddressChange::Overlaps(id, owner));
                }
                _ => {
                    self.owners.insert(location, id);
                    gained.push(location);
                }
            }
        }
        self.latest.insert(id, locations);
        changes.extend((!gained.is_empty()).then_some(AddressChange::Gained(id, gained)));
        changes
    }
}

/// The thread ends with its first answer that nobody takes.
fn keep_asking(id: ServiceId, host: Option<String>, port: u16, answers: Sender<Answer>) {
    let name = match host.map(|host| host.parse().map_err(|_| host)).transpose() {
        Ok(ip) => return drop(answers.send((id, Ok(vec![(ip, port)])))),
        Err(name) => name,
    };
    std::thread::spawn(move || {
        while answers.send((id, look_up(&name, port))).is_ok() {
            std::thread::sleep(BETWEEN_LOOKUPS);
        }
    });
}

fn look_up(name: &str, port: u16) -> io::Result<Vec<Location>> {
    let addresses = (name, port).to_socket_addrs()?;
    let ips = addresses.map(|it| it.ip().to_canonical());
    // Blocklists answer with the unspecified address, which the kernel would take for any host.
    let ips = ips.filter(|ip| !ip.is_unspecified());
    let locations = Vec::from_iter(ips.map(|ip| (Some(ip), port)));
    if locations.is_empty() {
        return Err(io::Error::other("it has no address to connect to"));
    }
    Ok(locations)
}

#[test]
fn an_address_stays_with_its_service_until_it_is_lost_and_another_gains_it() {
    let mut resolver = Resolver {
        owners: BTreeMap::new(),
        latest: BTreeMap::new(),
        answers: channel().1,
    };
    use AddressChange::{Gained, Overlaps};
    let [old, new, other] = [1, 2, 3].map(|last| IpAddr::from([10, 0, 0, last]));
    let at = |host| vec![(Some(host), 443)];
    resolver.add_database(443);
    resolver.take(1, at(old));
    assert_eq!(resolver.take(2, at(old)), [Overlaps(2, 1)]);
    assert_eq!(resolver.take(1, at(new)), [Gained(1, at(new))]);
    let owners = |it: &Resolver| [old, new, other].map(|host| it.service_at(host, 443));
    assert_eq!(owners(&resolver), [Some(1), Some(1), Some(0)]);
    assert_eq!(resolver.take(2, at(old)), [Gained(2, at(old))]);
    assert_eq!(owners(&resolver), [Some(2), Some(1), Some(0)]);
    assert_eq!(resolver.service_at(old, 80), None);
}
