//! The services' addresses, on their way into the kernel and the history.

use anyhow::Result;

use super::session::Session;
use crate::experiment::ServiceId;
use crate::history::Event;
use crate::target::News;

impl Session<'_> {
    pub fn record_services(&mut self) {
        (1..=self.plan.services.len()).for_each(|id| self.record_service(id as ServiceId));
    }

    pub fn refresh_services(&mut self) -> Result<()> {
        let plan = self.plan;
        for news in self.injector.refresh_services() {
            match news {
                News::Gained(service, _) => {
                    // An agent may have been quicker to learn of the address.
                    self.take_census()?;
                    self.record_service(service);
                }
                News::Overlaps(service, owner) => {
                    let [service, owner] = [service, owner].map(|id| plan.service_name(id));
                    self.log.doubt(&format!(
                        "the host of {service} came to share an address with {owner}, so connections to it were taken for {owner}'s"
                    ));
                }
                News::Unresolved(service) => self.log.note(&format!(
                    "the host of {} did not always resolve; the addresses that it had stayed covered",
                    plan.service_name(service)
                )),
            }
        }
        // Started agents have no census to notice the end of the connections that one brought in.
        if self.swarm.is_some() && !plan.services.is_empty() {
            self.injector.reconcile();
        }
        Ok(())
    }

    fn record_service(&mut self, id: ServiceId) {
        if let Some(service) = self.plan.service(id) {
            self.log.record(Event::ServiceCovered {
                service: service.name.clone(),
                port: service.address.port,
                addresses: self.injector.directory().hosts_of(id),
            });
        }
    }
}
