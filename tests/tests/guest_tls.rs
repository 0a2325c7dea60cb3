//! The probes in Go and in rustls, on each supported kernel.

use pgchaos_tests::*;

fn assert_cut_at_each_moment(driver: Driver) {
    let scene = Scene::around(Postgres::start_with_tls());
    // The kernel loads tcp_diag at its first use, which in an emulated guest outlasts the lease.
    let list = format!("ps --port {}", scene.postgres.port);
    scene.pgchaos.call(&list).finish().exits(0);
    for (when, stored) in [
        ("before-commit", 0),
        ("in-transaction", 0),
        ("after-commit", 2),
    ] {
        let fault = format!("reset --when {when} --sql 'into notes' --probes agent");
        let argv = [driver.argv(), vec!["explicit".into(), "2".into()]].concat();
        let ended = scene.wrap(&fault, &argv).finish().exits(0);
        assert_eq!(ended.stdout(), "error\nerror", "{when}");
        scene.postgres.wait_for_clients(0);
        assert_eq!(scene.notes(), stored, "{when}");
    }
}

#[test]
fn go() {
    assert_cut_at_each_moment(Driver::LibPq("stripped"));
}

#[test]
fn rustls() {
    assert_cut_at_each_moment(Driver::TokioPostgres);
}
