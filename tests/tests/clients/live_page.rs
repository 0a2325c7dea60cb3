//! The live page, as Chromium shows it from a real daemon.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use pgchaos_tests::daemon::{Daemon, TOKEN, id_of};
use pgchaos_tests::{Agent, Browser, Pgchaos, REFUSED, RESET, Scene, Signal};
use serde_json::{Value, json};

const NOTHING: [&Value; 0] = [];
const FLAGS: &str = "--listen 127.0.0.1:0 --allow any";
/// It has no slash, so that it can name a cgroup.
const MARKUP: &str = r#""'><img src=x onerror="document.title='ran'"><b id=ran>&amp;"#;

fn url(daemon: &Daemon) -> &str {
    daemon.url.as_ref().unwrap()
}

fn open(daemon: &Daemon) -> Browser {
    Browser::visit(&format!("{}/#token={TOKEN}", url(daemon)))
}

#[track_caller]
fn wait_for_text(page: &mut Browser, selector: &str, text: &str) {
    page.wait_until(&format!(
        "[...document.querySelectorAll({selector:?})]\
         .some(e => e.checkVisibility() && e.textContent.includes({text:?}))"
    ));
}

fn inject(daemon: &Daemon, scene: &Scene, kind: &str) -> Value {
    let target = json!({ "cgroup": scene.cgroup.path() });
    let fault =
        json!({ "kind": kind, "for": "10m", "port": scene.postgres.port, "target": target });
    daemon.api().start("injections", &fault)
}

#[test]
fn the_page_shows_faults_and_health_and_its_buttons_end_them() {
    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, FLAGS);
    let mut page = open(&daemon);
    wait_for_text(&mut page, "h1", "No fault is active");
    assert_eq!(page.evaluate("location.href"), format!("{}/", url(&daemon)));

    let connection = scene.connect();
    let refuse = inject(&daemon, &scene, "refuse");
    wait_for_text(&mut page, "#active .target", scene.cgroup.name());
    wait_for_text(&mut page, "#active .left", "9:");
    connection.assert_works();
    wait_for_text(&mut page, "#agents .healthy", "1");
    assert_eq!(scene.agent.visit(scene.postgres.address()), REFUSED);
    wait_for_text(&mut page, "#agents .unhealthy", "1");
    wait_for_text(&mut page, "#active .faults", "fired 1 time");
    page.resize(360);
    assert_eq!(page.sideways_scroll(), 0);

    let corrupt = inject(&daemon, &scene, "corrupt");
    wait_for_text(&mut page, "h1", "2 runs active");
    page.tab_to(&format!("[data-id='{}'] .stop", id_of(&corrupt)));
    page.press("Enter", 13);
    wait_for_text(&mut page, "#past .origin", id_of(&corrupt));
    assert_eq!(daemon.api().look_at(&corrupt)["state"], "finished");
    assert_eq!(daemon.api().look_at(&refuse)["state"], "armed");

    page.click("#stop-all");
    wait_for_text(&mut page, "h1", "No fault is active");
    scene.connect().assert_works();
    assert_eq!(page.texts("#past .badge"), ["finished"; 2]);
    assert_eq!(page.complaints(url(&daemon)), NOTHING);
}

#[test]
fn stop_ends_one_run_and_the_page_stays_true_as_the_others_end() {
    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, FLAGS);
    let [older, newer] = [(); 2].map(|()| inject(&daemon, &scene, "refuse"));
    let mut page = open(&daemon);
    wait_for_text(&mut page, "h1", "2 runs active");
    wait_for_text(&mut page, "#scope", "only the runs of this daemon");

    // Where the other Stop is at the moment when the first row goes.
    page.evaluate(
        "{ const top = () => document.querySelector('#active li:last-child .stop').offsetTop, before = top(); \
         new MutationObserver(() => { window.slid ??= before - top() }) \
         .observe(document.querySelector('#active'), { childList: true }) }",
    );
    let pointer = page.middle_of("#active .stop");
    page.click_at(&pointer, 1);
    wait_for_text(&mut page, "#past .origin", id_of(&newer));
    assert_eq!(page.evaluate("Math.abs(slid) <= 1"), true);
    page.wait_until("document.getAnimations().length == 0");
    // From here on a stop fails, so that the page shows whether one was asked for.
    page.evaluate(
        "{ const real = fetch; window.stops = 0; window.fetch = (url, options) => \
         options.method ? (stops++, Promise.reject(new Error('no network'))) : real(url, options) }",
    );
    let pointer = page.middle_of("#active .stop");
    page.click_at(&pointer, 2);
    assert_eq!(page.evaluate("stops"), 0);
    page.click_at(&pointer, 1);
    wait_for_text(&mut page, "#failure", "Could not stop");
    assert_eq!(daemon.api().look_at(&older)["state"], "armed");

    scene.pgchaos.create_stop_file();
    wait_for_text(&mut page, "h1", "Injection is disabled");
    wait_for_text(&mut page, "#advice", "stop file");
    wait_for_text(&mut page, "#past .aborted", "stop file");
    assert_eq!(page.texts("#past .badge"), ["finished", "aborted"]);
    assert_eq!(page.each("#failure", "hidden"), [true]);
}

#[test]
fn the_tiles_count_a_settling_runs_agents_and_stopping_it_loses_none() {
    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, FLAGS);
    let mut page = open(&daemon);
    let experiment = "name = 'long'\nduration = '10m'\nbaseline = '0s'\nsettle = '10m'\n\
        end_early = true\nfault = [{ kind = 'reset', when = 'before-statement', times = 1 }]";
    scene.pgchaos.write("experiments/long.toml", experiment);
    let connection = scene.connect();
    let target = json!({ "cgroup": scene.cgroup.path() });
    let request = json!({ "name": "long", "port": scene.postgres.port, "target": target });
    let run = daemon.api().start("experiments/predefined", &request);
    assert_eq!(connection.query("select 1"), RESET);

    wait_for_text(&mut page, "#active .badge", "settling");
    wait_for_text(&mut page, "#active .health", "1 unhealthy");
    wait_for_text(&mut page, "#agents .unhealthy", "1");

    page.click("#active .stop");
    wait_for_text(&mut page, "#past .badge", "inconclusive");
    let report = daemon
        .api()
        .get(&format!("runs/{}/report.json", id_of(&run)));
    let agent = &report["reconnects"]["agents"][0];
    assert_eq!(agent.get("recovered"), Some(&Value::Null));
    assert_eq!(daemon.api().get("metrics")["agents_lost"], 0);
}

#[test]
fn a_past_report_opens_apart_from_the_token_and_names_stay_text() {
    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, FLAGS);
    let cgroup = scene.cgroup.child(MARKUP);
    let agent = Agent::start(&cgroup);
    let connection = agent.connect(scene.postgres.address());
    let experiment = format!(
        "name = 'hostile'\nhypothesis = {MARKUP:?}\nduration = '10m'\nbaseline = '0s'\n\
         settle = '0s'\nfault = [{{ kind = 'reset', every = '5m' }}]"
    );
    scene.pgchaos.write("experiments/hostile.toml", &experiment);
    let target = json!({ "cgroup": cgroup.path() });
    let request = json!({ "name": "hostile", "port": scene.postgres.port, "target": target });
    let run = daemon.api().start("experiments/predefined", &request);
    assert_eq!(connection.read(), RESET);
    let verdict = daemon.api().remove(&run)["verdict"].take();

    let mut page = open(&daemon);
    wait_for_text(&mut page, "#past .badge", verdict.as_str().unwrap());
    wait_for_text(&mut page, "#past .target", MARKUP);
    page.click("#past .open");
    let report = "document.querySelector('dialog[open] iframe')?.contentDocument";
    page.wait_until(&format!("!!{report}?.querySelector('footer')"));
    let hypothesis = page.evaluate(&format!(
        "{report}.querySelector('.hypothesis').textContent"
    ));
    assert!(hypothesis.as_str().unwrap().ends_with(MARKUP));
    let margin = format!("getComputedStyle({report}.body).margin");
    assert_eq!(page.evaluate(&margin), "0px", "its styles are blocked");
    page.evaluate(&format!(
        "{report}.querySelector('[href=\"#checks\"]').click()"
    ));
    page.wait_until(&format!(
        "{report}?.querySelector(':target')?.id == 'checks'"
    ));
    assert_eq!(page.each("#ran, img", "tagName"), [Value::Null; 0]);
    assert_eq!(page.complaints(url(&daemon)), NOTHING);

    // Whatever a stored report may hold, the frame runs no script.
    let smuggled = "new Promise(done => { const frame = document.querySelector('iframe'); \
        frame.onload = () => done(frame.contentDocument.body.innerText); \
        frame.src = URL.createObjectURL(new Blob(['<body><noscript>no scripts</noscript>'], \
        { type: 'text/html' })) })";
    assert_eq!(page.evaluate(smuggled), "no scripts");
    page.click("dialog button");
    page.wait_until("!document.querySelector('iframe')");
}

#[test]
fn the_page_says_why_it_has_nothing_to_show() {
    let pgchaos = Pgchaos::create();
    let daemon = Daemon::start(&pgchaos, FLAGS);
    let mut page = Browser::visit(url(&daemon));
    wait_for_text(&mut page, "h1", "Enter the token");
    for (token, headline) in [("guess", "Wrong token"), (TOKEN, "No fault is active")] {
        page.type_text(token);
        page.press("Enter", 13);
        wait_for_text(&mut page, "h1", headline);
    }
    page.go_to(&format!("{}/?again", url(&daemon)));
    page.wait_until("location.search == '?again'");
    wait_for_text(&mut page, "h1", "No fault is active");
    assert_eq!(page.evaluate("localStorage.length + document.cookie"), "0");

    let same_port = format!("--listen {}", url(&daemon).trim_start_matches("http://"));
    daemon.end_with(Signal::SIGTERM);
    wait_for_text(&mut page, "h1", "unreachable");
    let disabled = Daemon::invocation(&pgchaos, &same_port).without_env("PGCHAOS_ENABLED");
    let _disabled = Daemon::start_from(disabled);
    wait_for_text(&mut page, "h1", "Injection is disabled");
    wait_for_text(&mut page, "#advice", "PGCHAOS_ENABLED");

    page.click("#forget");
    wait_for_text(&mut page, "h1", "Enter the token");
}

/// Serves an empty page, and gives its address.
fn another_origin() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<body>");
        }
    });
    url
}

#[test]
fn a_page_on_another_origin_cannot_drive_the_daemon_even_with_the_token() {
    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, FLAGS);
    let run = inject(&daemon, &scene, "refuse");
    let mut page = Browser::visit(&another_origin());
    let reset = |mode: &str| {
        format!(
            "fetch('{}/api/chaos/reset', {{ method: 'POST', mode: '{mode}', \
             headers: {{ Authorization: 'Bearer {TOKEN}' }} }}).then(r => r.type, e => e.name)",
            url(&daemon)
        )
    };
    assert_eq!(page.evaluate(&reset("cors")), "TypeError");
    assert_eq!(page.evaluate(&reset("no-cors")), "opaque");
    page.evaluate(&format!(
        "new Promise(onload => document.body.append(Object.assign(\
         document.createElement('iframe'), {{ src: '{}/#token={TOKEN}', onload }}))).then(() => 0)",
        url(&daemon)
    ));
    pgchaos_tests::eventually("the frame is refused", || {
        format!("{:?}", page.complaints("")).contains("frame-ancestors")
    });
    assert_eq!(daemon.api().look_at(&run)["state"], "armed");

    // The same call from the daemon's own origin does work.
    page.go_to(url(&daemon));
    page.wait_until(&format!("location.origin == '{}'", url(&daemon)));
    assert_eq!(page.evaluate(&reset("cors")), "basic");
    assert_eq!(daemon.api().look_at(&run)["state"], "finished");
}
