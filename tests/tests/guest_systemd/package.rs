//! The Debian package, from its installation to its removal.

use std::fs;
use std::path::Path;
use std::process::Command;

use pgchaos_tests::*;
use serde_json::{Value, json};

const DATABASE: &str = "/run/dpkg";
const SETTINGS: &str = "/etc/default/pgchaos";
const INSTALLED: [&str; 10] = [
    "/usr/bin/pgchaos",
    "/usr/lib/systemd/system/pgchaos.service",
    "/usr/share/man/man1/pgchaos.1.gz",
    "/usr/share/man/man1/pgchaos-daemon.1.gz",
    "/usr/share/bash-completion/completions/pgchaos",
    "/usr/share/zsh/vendor-completions/_pgchaos",
    "/usr/share/fish/vendor_completions.d/pgchaos.fish",
    "/usr/share/pgchaos/experiment.schema.json",
    "/usr/share/doc/pgchaos/copyright",
    "/usr/share/doc/pgchaos/copyright-of-crates",
];

#[track_caller]
fn shell(line: &str) -> String {
    output_of(Command::new("sh").args(["-c", line]))
}

/// dpkg gets a database of only what the package may depend on: an emulated guest takes minutes to
/// read the host's.
fn prepare_dpkg() {
    shell(&format!(
        "mkdir -p {DATABASE}/info {DATABASE}/updates && dpkg-query --status libc6 libgcc-s1 > {DATABASE}/status"
    ));
}

/// With the manual, which a container's image may have told dpkg to leave out.
#[track_caller]
fn dpkg(arguments: &str) {
    shell(&format!(
        "dpkg --admindir={DATABASE} --path-include='*' {arguments}"
    ));
}

fn unit(property: &str) -> String {
    shell(&format!(
        "systemctl show --value --property={property} pgchaos"
    ))
}

fn status() -> Value {
    serde_json::from_str(&shell("/usr/bin/pgchaos status --json")).unwrap()
}

fn is_frozen(cgroup: &Cgroup) -> bool {
    let state = fs::read_to_string(cgroup.path().join("cgroup.freeze"));
    state.unwrap().trim() == "1"
}

/// Neither in the kernel, nor a guardian, nor a journal that waits for one.
fn assert_nothing_is_left(cgroup: &Cgroup) {
    eventually("the agent thaws", || !is_frozen(cgroup));
    eventually("the programs are gone", || {
        let mut programs = aya::programs::loaded_programs().flatten();
        !programs.any(|program| program.name().starts_with(b"pgchaos_"))
    });
    eventually("the journals are gone", || {
        fs::read_dir("/run/pgchaos/runs").unwrap().next().is_none()
    });
}

#[test]
fn the_package_installs_serves_and_goes_without_a_trace() {
    host::require_guest();
    prepare_dpkg();
    let package = host::built("pgchaos.deb");
    dpkg(&format!("--install '{}'", package.display()));
    assert!(INSTALLED.iter().all(|file| Path::new(file).is_file()));
    let state = fs::read_to_string(format!("{DATABASE}/status")).unwrap();
    let own = state.split_once("Package: pgchaos").unwrap().1;
    assert!(own.contains("Depends: libc6 (>= 2."), "{own}");
    let licences = fs::read_to_string("/usr/share/doc/pgchaos/copyright-of-crates");
    assert!(licences.unwrap().contains("\nring "));
    assert_eq!(
        [unit("UnitFileState"), unit("ActiveState")],
        ["disabled", "inactive"]
    );

    shell("systemctl start pgchaos");
    assert_eq!(status()["enabled"], false);
    shell(&format!(
        "sed -i 's/^#PGCHAOS_ENABLED/PGCHAOS_ENABLED/' {SETTINGS}"
    ));
    shell("systemctl restart pgchaos");

    // A frozen cgroup outlives any process, so it is the guardian or the rollback that thaws it.
    let (api, cgroup) = (Api::on_socket("/run/pgchaos.sock"), Cgroup::create());
    let _agent = Agent::start(&cgroup);
    let freeze = || {
        let target = json!({ "cgroup": cgroup.to_string() });
        let run = api.start(
            "injections",
            &json!({ "kind": "freeze", "for": "10m", "target": target }),
        );
        eventually("the agent freezes", || is_frozen(&cgroup));
        run
    };
    let (killed, pid) = (freeze(), unit("MainPID"));
    assert_eq!(status()["injections"][0]["id"], killed["id"]);
    shell("systemctl kill --signal=KILL pgchaos");
    assert_nothing_is_left(&cgroup);
    eventually("systemd starts it again", || {
        unit("MainPID") != pid && unit("SubState") == "running"
    });
    assert_eq!(api.look_at(&killed)["state"], "interrupted");

    // This stops the unit, and the settings stay.
    freeze();
    dpkg("--remove pgchaos");
    assert!(!is_frozen(&cgroup));
    assert_nothing_is_left(&cgroup);
    assert_eq!(
        [unit("LoadState"), unit("ActiveState")],
        ["not-found", "inactive"]
    );
    assert!(!INSTALLED.iter().any(|file| Path::new(file).exists()) && Path::new(SETTINGS).exists());

    dpkg("--purge pgchaos");
    for path in [
        SETTINGS,
        "/etc/pgchaos",
        "/var/lib/pgchaos",
        "/run/pgchaos.sock",
    ] {
        assert!(!Path::new(path).exists(), "{path}");
    }
}
