//! The guest's Docker daemon, with the images that stand in for those of a registry.

use std::fs;
use std::process::Command;

use pgchaos_tests::*;

const STORE: &str = "/var/lib/docker";
const UNIT: &str = "dockerd-under-test";

/// With the cgroup driver `systemd` and the userland proxy, unless `flags` say otherwise.
pub fn start(flags: &[&str]) {
    let mut unit = Command::new("systemd-run");
    unit.args([
        "--quiet",
        "--collect",
        "--unit",
        UNIT,
        "--service-type=notify",
    ]);
    unit.args([
        "--setenv=PATH",
        "--property=TimeoutSec=10min",
        "--property=Delegate=yes",
    ]);
    unit.arg(host::program("dockerd")).args(flags);
    // Docker gives containerd a fixed time to start, which an emulated guest can miss.
    let has_started = (0..5).any(|_| unit.status().unwrap().success());
    let log = || output_of(Command::new("journalctl").args(["--lines=20", "--unit", UNIT]));
    assert!(has_started, "{}", log());
}

pub fn has_flags(flags: &[&str]) -> bool {
    let line = output_of(Command::new("systemctl").args(["show", "--property=ExecStart", UNIT]));
    flags.iter().all(|flag| line.contains(flag))
}

pub fn stop() {
    output_of(Command::new("systemctl").args(["stop", UNIT]));
}

pub fn signal(signal: Signal) {
    let mut kill = Command::new("systemctl");
    output_of(kill.args([
        "kill",
        "--kill-whom=main",
        "--signal",
        signal.as_str(),
        UNIT,
    ]));
}

pub fn start_with_postgres_image() {
    // overlay2 cannot live on the overlay that is the guest's root.
    fs::create_dir_all(STORE).unwrap();
    output_of(Command::new("mount").args(["-t", "tmpfs", "tmpfs", STORE]));
    // Without it AppArmor's parser prints a warning, which Docker takes for its version.
    fs::create_dir_all("/etc/apparmor").unwrap();
    fs::write("/etc/apparmor/parser.conf", "").unwrap();
    // Or the kernel would load it, slowly here, while a run waits for its nftables rule.
    output_of(Command::new(host::program("modprobe")).arg("nft_ct"));
    start(&[]);
    let settings = [
        "ENV PATH=/usr/lib/postgresql/15/bin:/usr/local/bin:/usr/bin:/bin",
        "ENV PGDATA=/var/lib/postgresql/data",
        r#"ENTRYPOINT ["docker-entrypoint.sh"]"#,
        r#"CMD ["postgres"]"#,
    ];
    import("PGCHAOS_TEST_POSTGRES_IMAGE", "postgres:15", &settings);
}

/// `variable` names the folder in which xtask made the image.
pub fn import(variable: &str, name: &str, settings: &[&str]) {
    let mut import = Command::new("docker");
    import.arg("import");
    import.args(settings.iter().map(|line| format!("--change={line}")));
    output_of(
        import
            .arg(host::installed(variable).join("root.tar"))
            .arg(name),
    );
}

/// `line` is split as a shell would.
pub fn docker_command(line: &str) -> Command {
    let mut docker = Command::new("docker");
    docker.args(shlex::split(line).unwrap());
    docker
}

#[track_caller]
pub fn docker(line: &str) -> String {
    output_of(&mut docker_command(line))
}
