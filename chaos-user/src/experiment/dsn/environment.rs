//! The variables that lead a program to the same database, beside `DATABASE_URL`.

use itertools::Itertools;

use super::dialect::Dialect;
use super::service::Pointer;
use super::url::Url;
use super::{Dsn, VARIABLES};

impl Dsn {
    /// `PGHOST`, `PGPORT`, `PGPASSWORD` and the like.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        // asyncpg stumbles at a gap in the list.
        let ports = self.ports().into_iter().flatten().join(",");
        let values = VARIABLES.into_iter().filter_map(|(keyword, name)| {
            let value = match keyword {
                "port" => &ports,
                _ => self.get(keyword)?,
            };
            Some((name, value.to_owned()))
        });
        let mut variables: Vec<_> = values.collect();
        if let (Some(name), Some(service)) = (self.get("service"), &self.service) {
            variables.extend(service.pointer.iter().map(Pointer::variable));
            // A service outranks the other variables, so it must not contradict them.
            let agrees = |(keyword, value)| self.get(keyword) == Some(value);
            if service.keywords.iter().all(agrees) {
                variables.push(("PGSERVICE", name.into()));
            }
        }
        if self.is_disposable {
            variables.push(("JDBC_DATABASE_URL", self.jdbc_url()));
        }
        variables
    }

    /// pgjdbc takes no URL that another driver takes.
    fn jdbc_url(&self) -> String {
        let mut url = Url {
            scheme: "jdbc:postgresql".into(),
            dialect: Dialect::Jdbc,
            user: None,
            ..self.url.clone()
        };
        for keyword in ["user", "password"] {
            url.set(keyword, self.get(keyword).unwrap_or_default());
        }
        url.to_string()
    }
}
