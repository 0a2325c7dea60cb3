//! The services' addresses, on their way into the kernel and the history.

use super::log::Log;
use crate::experiment::{Plan, ServiceId};
use crate::history::Event;
use crate::kernel::Injector;
use crate::target::AddressChange;

/// Gives the services that have gained an address.
pub fn refresh(plan: &Plan, injector: &mut Injector, log: &mut Log) -> Vec<ServiceId> {
    let mut gained = Vec::new();
    for change in injector.refresh_services() {
        match change {
            AddressChange::Gained(service, _) => gained.push(service),
            AddressChange::Overlaps(service, owner) => {
                let [service, owner] = [service, owner].map(|id| plan.service_name(id));
                log.doubt(&format!(
                    "the host of {service} came to share an address with {owner}, so connections to it were taken for {owner}'s"
                ));
            }
            AddressChange::Unresolved(service) => log.note(&format!(
                "the host of {} did not always resolve; the addresses that it had stayed covered",
                plan.service_name(service)
            )),
        }
    }
    // Started agents have no regular scan, which would notice the end of adopted connections.
    if plan.target.selector.is_started() && !plan.services.is_empty() {
        injector.reconcile();
    }
    gained
}

pub fn record(plan: &Plan, id: ServiceId, injector: &Injector, log: &mut Log) {
    if let Some(service) = plan.service(id) {
        log.record(Event::ServiceCovered {
            service: service.name.clone(),
            port: service.address.port,
            addresses: injector.resolver().hosts_of(id),
        });
    }
}
