//! Keeps the kernel's table of services in step with their addresses.

use std::net::IpAddr;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use chaos_ebpf::{Endpoint, MAX_ENDPOINTS};

use super::maps::Plain;
use super::notice::Notice;
use super::programs::Programs;
use crate::experiment::ServiceId;
use crate::target::{AddressChange, Location, Resolver};

type Endpoints = HashMap<MapData, Plain<Endpoint>, u8>;

pub struct Services {
    pub resolver: Resolver,
    pub database_port: u16,
    endpoints: Endpoints,
}

impl Services {
    pub fn new(resolver: Resolver, database_port: u16, programs: &mut Programs) -> Result<Self> {
        let mut endpoints = programs.take_map("ENDPOINTS")?;
        (resolver.entries()).try_for_each(|(at, service)| write(&mut endpoints, at, service))?;
        Ok(Self {
            resolver,
            database_port,
            endpoints,
        })
    }

    pub fn refresh(&mut self, notices: &mut Vec<Notice>) -> Vec<AddressChange> {
        let changes = self.resolver.refresh();
        for item in &changes {
            if let &AddressChange::Gained(service, ref locations) = item
                && let Err(error) =
                    (locations.iter()).try_for_each(|&at| write(&mut self.endpoints, at, service))
            {
                notices.push(Notice::Doubt(error.to_string()));
            }
        }
        changes
    }
}

fn write(endpoints: &mut Endpoints, (host, port): Location, service: ServiceId) -> Result<()> {
    let address = match host {
        None => Endpoint::ANY_HOST,
        Some(IpAddr::V4(ip)) => bytemuck::cast(ip.to_ipv6_mapped().octets()),
        Some(IpAddr::V6(ip)) => bytemuck::cast(ip.octets()),
    };
    let port = port.into();
    let written = endpoints.insert(Plain(Endpoint { address, port }), service, 0);
    written.with_context(|| {
        format!("some of the services' addresses are not covered: the limit is {MAX_ENDPOINTS}")
    })
}
