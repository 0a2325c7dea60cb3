//! Keeps the kernel's table of services in step with the directory.

use std::net::IpAddr;

use anyhow::{Context, Result};
use chaos_ebpf::{Endpoint, MAX_ENDPOINTS};

use super::injector::Injector;
use super::maps::Plain;
use super::notice::Notice;
use crate::experiment::{Fault, ServiceId};
use crate::target::{Directory, Location, News};

impl Injector {
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Covers the addresses that host names have gained. The connections that are open to them
    /// already come in with the next [`Self::follow`].
    pub fn refresh_services(&mut self) -> Vec<News> {
        let news = self.directory.refresh();
        for item in &news {
            if let News::Gained(service, locations) = item {
                self.examined.clear();
                let mut locations = locations.iter();
                if let Err(error) = locations.try_for_each(|&it| self.write_location(it, *service))
                {
                    self.notices.push(Notice::Doubt(error.to_string()));
                }
            }
        }
        news
    }

    pub(super) fn write_directory(&mut self) -> Result<()> {
        let entries: Vec<_> = self.directory.entries().collect();
        let mut entries = entries.into_iter();
        entries.try_for_each(|(location, service)| self.write_location(location, service))
    }

    pub(super) fn is_on(&self, fault: usize, service: ServiceId) -> bool {
        self.rules_of[usize::from(service)] >> fault & 1 != 0
    }

    pub(super) fn faults_on(&self, service: ServiceId) -> impl Iterator<Item = &Fault> {
        let faults = self.faults.iter().enumerate();
        faults.filter_map(move |(index, fault)| self.is_on(index, service).then_some(fault))
    }

    fn write_location(&mut self, (host, port): Location, service: ServiceId) -> Result<()> {
        let address = match host {
            None => Endpoint::ANY_HOST,
            Some(IpAddr::V4(ip)) => bytemuck::cast(ip.to_ipv6_mapped().octets()),
            Some(IpAddr::V6(ip)) => bytemuck::cast(ip.octets()),
        };
        let endpoint = Endpoint {
            address,
            port: port.into(),
        };
        let written = self.maps.endpoints.insert(Plain(endpoint), service, 0);
        written.with_context(|| {
            format!("some of the services' addresses are not covered: the limit is {MAX_ENDPOINTS}")
        })
    }
}
