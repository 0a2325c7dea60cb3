//! Sets the scene for the pytest suite in clients/python/tests, and runs it.

use std::process::Command;

use pgchaos_tests::daemon::{Daemon, TOKEN};
use pgchaos_tests::{Agent, Cgroup, Pgchaos, Place, Postgres, host, output_of};

use crate::{TLS, certify, in_checkout, python_tool};

#[test]
fn the_python_clients_suite_passes_as_an_unprivileged_user() {
    let (postgres, cgroup, user) = (
        Postgres::start(),
        Cgroup::create(),
        host::unprivileged_user(),
    );
    let (own, roots) = (cgroup.child("pytest"), cgroup.child("root"));
    let roots_agent = Agent::start(&roots);

    let folders = [(); 4].map(|()| Pgchaos::create());
    let certificate = certify(&folders[2], "127.0.0.1");
    let group = format!("--group {}", user.gid);
    let port = format!(
        "--listen 127.0.0.1:0 --allow cgroup:/{}/pytest",
        cgroup.name()
    );
    let local = Daemon::start(&folders[0], &format!("{group} --allow own"));
    let http = Daemon::start(&folders[1], &port);
    let https = Daemon::start(&folders[2], &format!("{port} {TLS}"));
    let disabled = Daemon::invocation(&folders[3], &group).without_env("PGCHAOS_ENABLED");
    let disabled = Daemon::start_from(disabled);

    // Installed as a user would, so that the entry point and the package's contents are tested.
    let (home, package) = (host::scratch_folder(), in_checkout("clients/python"));
    let mut pip = Command::new(python_tool("pip"));
    pip.args("install --no-index --no-build-isolation --no-cache-dir --target".split(' '));
    output_of(pip.arg(home.path().join("site")).arg(&package));
    std::os::unix::fs::chown(&home, Some(user.uid.as_raw()), None).unwrap();

    // The checkout and the environment may be in a private home, so the user gets to read any
    // file. That does not open a socket, which takes the right to write.
    let mut pytest = Command::new(host::program("setpriv"));
    pytest
        .args([
            format!("--reuid={}", user.uid),
            format!("--regid={}", user.gid),
        ])
        .args(["--clear-groups", "--inh-caps=+dac_read_search"])
        .arg("--ambient-caps=+dac_read_search")
        .arg(python_tool("pytest"))
        .args(["-p", "no:cacheprovider", "--tb=short"])
        .arg(package.join("tests"))
        .current_dir(&home)
        .env_clear()
        .envs(postgres.variables())
        .envs([("HOME", home.path()), ("TMPDIR", home.path())])
        .env("PYTHONPATH", home.path().join("site"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PGCHAOS_ENABLED", "true")
        .env("PGCHAOS_SOCKET", &local.socket)
        .env(
            "DISABLED_URL",
            format!("unix:{}", disabled.socket.display()),
        )
        .env("HTTP_URL", http.url.as_ref().unwrap())
        .env("HTTPS_URL", https.url.as_ref().unwrap())
        .env("TOKEN", TOKEN)
        .env("CERTIFICATE", certificate)
        .env("CGROUP", own.path())
        .env("ROOTS_PID", roots_agent.pid.to_string());
    let said = output_of(pytest.in_cgroup(&own));
    println!("{said}");
    let summary = said.lines().last().unwrap();
    assert!(summary.contains(" passed") && !summary.contains("skipped"));
}
