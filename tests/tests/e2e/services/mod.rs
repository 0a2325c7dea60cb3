//! Faults on services other than the database: a local HTTP server, and a real Redis.

mod addresses;
mod catalogue;
mod faults;
mod http_errors;
mod verdicts;

use pgchaos_tests::*;

const RESET_ERROR: &str = "ConnectionResetError";

/// A provider and its caller, and no Postgres.
struct Stage {
    caller: Caller,
    cgroup: Cgroup,
    provider: Provider,
    pgchaos: Pgchaos,
}

impl Stage {
    fn create() -> Self {
        Self::around(Provider::start())
    }

    fn around(provider: Provider) -> Self {
        let cgroup = Cgroup::create();
        Self {
            caller: Caller::start(&cgroup),
            cgroup,
            provider,
            pgchaos: Pgchaos::create(),
        }
    }

    /// `line` is a command without its target. The database's port is one that nothing uses.
    fn aim(&self, line: &str) -> Invocation {
        let (cgroup, port) = (&self.cgroup, Postgres::free_port());
        let rest = format!("--cgroup {cgroup} --port {port} --seed 7 --json --out out");
        let _ = std::fs::remove_dir_all(self.pgchaos.path("out"));
        self.pgchaos.call(&format!("{line} {rest}"))
    }

    /// With the provider as `llm`. It returns once the faults are armed.
    #[track_caller]
    fn arm(&self, line: &str) -> Run {
        let line = format!("{line} --service llm={}", self.provider.address());
        self.aim(&line).start().armed()
    }

    fn call(&mut self) -> String {
        self.caller.call(&self.provider.url())
    }
}
