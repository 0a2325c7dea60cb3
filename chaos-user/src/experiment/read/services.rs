//! `[services]`, and a fault's `service`: a name from that table, or an address of its own.

use chaos_ebpf::MAX_SERVICES;

use super::postgres::require_not_ssh;
use crate::experiment::input::{
    Diagnostics, Entry, Node, Place, Problem, Value, nearest, one_of, quoted,
};
use crate::experiment::values::{address, scalar};
use crate::experiment::{Address, Allow, DATABASE, Fault, Server, Service};

const LONGEST_NAME: usize = 40;

/// The plan's services, which grow as faults give addresses.
pub struct Services<'a> {
    known: Vec<(Service, Place)>,
    /// Names whose entries are wrong and reported, and so need no report as unknown.
    unreadable: Vec<String>,
    allow: Allow,
    diagnostics: &'a Diagnostics,
}

impl<'a> Services<'a> {
    pub fn read(table: Option<&Node>, allow: Allow, diagnostics: &'a Diagnostics) -> Self {
        let mut services = Self {
            known: Vec::new(),
            unreadable: Vec::new(),
            allow,
            diagnostics,
        };
        if let Some(node) = table.filter(|node| !matches!(node.value, Value::Table(_))) {
            let help = "write [services] on a line of its own, and such as `bus = 6379` below it";
            let problem = Problem::new("`services` must be a table");
            diagnostics.error(&node.place, problem.help(help));
        }
        for entry in table.map_or(&[][..], Node::entries) {
            if let Err(problem) = services.define(entry) {
                diagnostics.error(&entry.node.place, problem);
                services.unreadable.push(entry.key.clone());
            }
        }
        services
    }

    /// The name of the service that a fault's `service` stands for.
    pub fn choose(&mut self, node: &Node) -> Result<String, Problem> {
        let written = scalar(node, "a service's name, or a host and port")?;
        if written.eq_ignore_ascii_case(DATABASE) {
            return Ok(DATABASE.into());
        }
        if is_name(written) {
            return self.by_name(written);
        }
        let address = address(node)?;
        if let Some(service) = self.at(&address) {
            return Ok(service.name.clone());
        }
        let name = address.to_string();
        self.add(name.clone(), address, &node.place).map(|()| name)
    }

    /// Makes the checks that need the faults and the database.
    pub fn finish(self, faults: &[Fault], server: &Server, is_for_exploring: bool) -> Vec<Service> {
        let is_hit = |name: &str| faults.iter().any(|fault| fault.service == name);
        for (Service { name, address }, place) in &self.known {
            if let Server::Existing { port, .. } = *server
                && *address == (Address { host: None, port })
                && (is_for_exploring || is_hit(DATABASE))
            {
                let problem = Problem::new(format!("port {port} is the database's"));
                let help = "name the service's host too, or give the database's port with --port";
                self.diagnostics.error(place, problem.help(help));
            } else if matches!(place, Place::Flag(_) | Place::Field(_))
                && !is_hit(name)
                && !faults.is_empty()
            {
                // A misspelt name would leave a built-in aimed at its default.
                let hit = self.names().chain([DATABASE]).filter(|name| is_hit(name));
                let problem = Problem::new(format!("no fault is on the service {}", quoted(name)));
                self.diagnostics
                    .warn(place, problem.help(format!("each is on {}", one_of(hit))));
            }
        }
        self.known.into_iter().map(|(service, _)| service).collect()
    }

    fn define(&mut self, Entry { key, node, .. }: &Entry) -> Result<(), Problem> {
        if key.eq_ignore_ascii_case(DATABASE) {
            return Err(Problem::new("the database is not set among the services")
                .help("give `dsn` or `port` in [postgres], or pass --dsn or --port"));
        }
        if !is_name(key) {
            return Err(Problem::new(format!("{} cannot name a service", quoted(key))).help(format!(
                "a name starts with a letter, and has up to {LONGEST_NAME} letters, digits, - and _"
            )));
        }
        let address = address(node)?;
        if let Some(Service { name, .. }) = self.at(&address) {
            let cause =
                format!("`{name}` is at {address} too, so no fault could tell the two apart");
            return Err(Problem::new(cause).help("keep one of them"));
        }
        self.add(key.clone(), address, &node.place)
    }

    fn add(&mut self, name: String, address: Address, place: &Place) -> Result<(), Problem> {
        require_not_ssh(address.port, self.allow)?;
        let most = MAX_SERVICES - 1;
        if self.known.len() == most {
            return Err(Problem::new(format!(
                "the limit is {most} services besides the database"
            )));
        }
        self.known.push((Service { name, address }, place.clone()));
        Ok(())
    }

    fn by_name(&self, written: &str) -> Result<String, Problem> {
        let unreadable = self.unreadable.iter().map(String::as_str);
        if self.names().chain(unreadable).any(|name| name == written) {
            return Ok(written.into());
        }
        let help = match nearest(written, self.names().chain([DATABASE])) {
            Some(near) => format!("did you mean \"{near}\"?"),
            None => format!(
                "add it to [services], or pass --service {written}=HOST:PORT; if it is a host, add its port"
            ),
        };
        Err(Problem::new(format!("unknown service {}", quoted(written))).help(help))
    }

    fn at(&self, address: &Address) -> Option<&Service> {
        let mut services = self.known.iter().map(|(service, _)| service);
        services.find(|service| service.address == *address)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.known.iter().map(|(service, _)| service.name.as_str())
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

#[cfg(test)]
mod tests;
