//! Compose services, found by the labels that Compose gives their containers.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::Hierarchy;
use super::container::Container;
use super::container_watcher::Search;
use super::engine::{ENGINES, Engines, Labels, running_with_label};
use crate::experiment::{Refusal, TwoPartName};

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";
const ONE_OFF: &str = "com.docker.compose.oneoff";
const NUMBER: &str = "com.docker.compose.container-number";
const MOST_LISTED: usize = 20;

/// `--compose PROJECT/SERVICE`.
pub struct ComposeService {
    name: TwoPartName,
    engines: Engines,
}

/// A container that Compose started.
struct Member {
    container: Container,
    project: String,
    service: String,
    /// From `compose run`: a shell or a migration, which `compose stop` leaves alone too.
    is_one_off: bool,
}

impl Member {
    fn of((container, mut labels): (Container, Labels)) -> Option<Self> {
        // Compose also writes the project and the service into the images that it builds, and a
        // plain `docker run` of one inherits them.
        if !labels.contains_key(ONE_OFF) && !labels.contains_key(NUMBER) {
            return None;
        }
        Some(Self {
            container,
            project: labels.remove(PROJECT)?,
            service: labels.remove(SERVICE)?,
            is_one_off: labels.get(ONE_OFF).is_some_and(|it| it == "True"),
        })
    }
}

fn members_in(engine: &str) -> Result<Vec<Member>, String> {
    let labelled = running_with_label(engine, PROJECT)?;
    Ok(labelled.into_iter().filter_map(Member::of).collect())
}

/// Each as `PROJECT/SERVICE`, in order.
fn services_of(members: &[Member]) -> Vec<String> {
    let replicas = members.iter().filter(|it| !it.is_one_off);
    let names = replicas.map(|it| format!("{}/{}", it.project, it.service));
    names.sorted().dedup().collect()
}

fn listing(names: &[String]) -> String {
    let shown = names.iter().take(MOST_LISTED);
    let shown = shown.map(|name| name.escape_debug()).join(", ");
    match names.len().saturating_sub(MOST_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The services that run on this engine, as a list for people to read.
pub fn compose_services(engine: &str) -> Result<String, String> {
    Ok(listing(&services_of(&members_in(engine)?)))
}

impl ComposeService {
    pub fn parse(name: &str) -> Result<Self, Refusal> {
        Ok(Self {
            name: TwoPartName::parse(name).map_err(Refusal)?,
            engines: Engines::default(),
        })
    }

    fn names(&self, member: &Member) -> bool {
        self.name.matches(&member.project, &member.service)
    }

    fn replicas_among(&self, members: Vec<Member>) -> Vec<Container> {
        let replicas = (members.into_iter()).filter(|it| self.names(it) && !it.is_one_off);
        replicas.map(|it| it.container).collect()
    }

    fn what_runs_instead(&self, members: &[Member]) -> String {
        if let Some(one_off) = members.iter().find(|it| it.is_one_off && self.names(it)) {
            return format!(
                "A container from `compose run` is not part of its service: give --container {}",
                one_off.container.name.escape_debug()
            );
        }
        match &services_of(members)[..] {
            [] => "No Compose service runs on root's engine. Start it with `docker compose up`."
                .into(),
            names => format!("These run: {}.", listing(names)),
        }
    }
}

impl Display for ComposeService {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "the Compose service {:?}", self.name.to_string())
    }
}

impl Search for ComposeService {
    fn running(&self, _: &Hierarchy) -> Result<Vec<Container>, String> {
        if ENGINES.iter().all(|engine| which::which(engine).is_err()) {
            return Err("neither docker nor podman is on PATH".into());
        }
        let mut others = Vec::new();
        let answer = self.engines.find(|engine| {
            let members = members_in(engine)?;
            others.extend(services_of(&members));
            Ok(self.replicas_among(members))
        });
        answer.map_err(|error| match &others[..] {
            [] => error,
            names => format!(
                "{error}\nThese run on the other engine: {}.",
                listing(names)
            ),
        })
    }

    fn why_none(&self) -> Refusal {
        let members = ENGINES.into_iter().flat_map(members_in).flatten();
        let instead = self.what_runs_instead(&members.collect_vec());
        Refusal(format!("{self} has no running container.\n{instead}"))
    }

    fn without_an_engine(&self) -> &'static str {
        "--container with an id of 12 digits finds a container without an engine."
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members() -> Vec<Member> {
        let member = |(name, project, service, more): (&str, _, _, &[(&str, &str)])| {
            let labels = [&[(PROJECT, project), (SERVICE, service)], more].concat();
            let labels = labels
                .iter()
                .map(|&(key, value)| (key.into(), value.into()));
            let (name, id) = (name.into(), String::new());
            Member::of((Container { name, id, pid: 1 }, labels.collect()))
        };
        let replica: &[_] = &[(ONE_OFF, "False"), (NUMBER, "1")];
        let all = [
            ("shop-worker-1", "shop", "worker", replica),
            ("shop-worker-2", "shop", "worker", replica),
            ("shop-worker-run-1f", "shop", "worker", &[(ONE_OFF, "True")]),
            ("shop-tool-run-2e", "shop", "tool", &[(ONE_OFF, "True")]),
            ("from-its-image", "shop", "worker", &[]),
            ("shop-db-1", "shop", "db", replica),
            ("blog_worker_1", "blog", "worker", &[(NUMBER, "1")]),
        ];
        all.into_iter().filter_map(member).collect()
    }

    fn service(name: &str) -> ComposeService {
        ComposeService::parse(name).unwrap()
    }

    #[test]
    fn a_service_is_its_replicas_alone() {
        let found = |name| {
            let replicas = service(name).replicas_among(members());
            replicas.into_iter().map(|it| it.name).join(" ")
        };
        assert_eq!(found("shop/worker"), "shop-worker-1 shop-worker-2");
        assert_eq!(found("shop/*"), "shop-worker-1 shop-worker-2 shop-db-1");
        assert_eq!(found("b*/worker"), "blog_worker_1");
        assert_eq!(found("shop/tool"), "");
    }

    #[test]
    fn a_refusal_tells_what_runs() {
        let instead = |name| service(name).what_runs_instead(&members());
        assert_eq!(
            instead("shop/wroker"),
            "These run: blog/worker, shop/db, shop/worker."
        );
        assert!(instead("shop/tool").ends_with("--container shop-tool-run-2e"));
    }
}
