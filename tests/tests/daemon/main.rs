//! The daemon, driven through its socket and its port.

mod access;
mod allow_list;
mod commands;
mod crowd;
mod death;
mod experiments;
mod injections;
mod keeping;
mod measures;
mod released;

use pgchaos_tests::*;
use serde_json::{Value, json};

/// A scene, with a daemon beside it.
struct Host {
    daemon: Daemon,
    api: Api,
    scene: Scene,
}

impl Host {
    fn create() -> Self {
        Self::with("")
    }

    fn with(flags: &str) -> Self {
        Self::around(Scene::create(), flags)
    }

    fn around(scene: Scene, flags: &str) -> Self {
        let daemon = Daemon::start(&scene.pgchaos, flags);
        Self {
            api: daemon.api(),
            daemon,
            scene,
        }
    }

    /// Adds the scene's cgroup, its port and a seed, where `body` has none.
    fn aimed(&self, body: Value) -> Value {
        let mut aimed = json!({
            "target": { "cgroup": self.scene.cgroup.to_string() },
            "port": self.scene.postgres.port,
            "seed": 7,
        });
        let fields = aimed.as_object_mut().unwrap();
        fields.extend(body.as_object().unwrap().clone());
        aimed
    }

    #[track_caller]
    fn inject(&self, fault: Value) -> Value {
        self.api.start("injections", &self.aimed(fault))
    }

    #[track_caller]
    fn assert_nothing_ran(&self) {
        assert_eq!(self.api.get("runs"), json!([]));
        assert_eq!(
            self.scene.pgchaos.files_in("state"),
            [""; 0].map(std::path::PathBuf::from)
        );
    }
}

fn ids(runs: &Value) -> Vec<&str> {
    runs.as_array().unwrap().iter().map(daemon::id_of).collect()
}
