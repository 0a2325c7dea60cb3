//! Headless Chromium, driven through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, Signal, eventually, host, patience};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync";

pub struct Browser {
    process: Process,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        Self::visit(&format!("file://{}", page.display()))
    }

    pub fn visit(url: &str) -> Self {
        let profile = host::scratch_folder();
        let program =
            which::which("chromium-browser").unwrap_or_else(|_| host::program("chromium"));
        let mut command = Command::new("sh");
        // The protocol's pipes are descriptors 3 and 4.
        command.args([
            "-c",
            r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#,
            "sh",
        ]);
        command.arg(program).args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // As root, Chromium does not start with its sandbox.
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command, Signal::SIGTERM);

        let replies = BufReader::new(process.child.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut replies = replies.split(0).map_while(Result::ok);
            replies.try_for_each(|reply| sender.send(serde_json::from_slice(&reply).unwrap()))
        });
        let mut browser = Self {
            process,
            messages,
            events: Vec::new(),
            session: None,
            calls: 0,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Log", "Runtime", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1200);
        browser.go_to(url);
        browser
    }

    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
        self.wait_until("location.protocol != 'about:' && document.readyState == 'complete'");
    }

    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        eventually(expression, || self.evaluate(expression) == true);
    }

    /// With the mouse, so the element has to be in view.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let middle = self.middle_of(selector);
        self.click_at(&middle, 1);
    }

    /// Scrolls it into view.
    #[track_caller]
    pub fn middle_of(&mut self, selector: &str) -> Value {
        self.evaluate(&format!(
            "{{ const e = document.querySelector({selector:?}); e.scrollIntoView(); \
             const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2] }}"
        ))
    }

    /// `count` is 2 for the second click of a double click.
    pub fn click_at(&mut self, point: &Value, count: u8) {
        for kind in ["mousePressed", "mouseReleased"] {
            let (x, y) = (&point[0], &point[1]);
            let event =
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": count });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Clicks a link that has a `download` attribute, and gives the file that it saves in `folder`.
    #[track_caller]
    pub fn download(&mut self, selector: &str, folder: &Path) -> PathBuf {
        let behaviour = json!({ "behavior": "allow", "downloadPath": folder });
        self.call("Browser.setDownloadBehavior", behaviour);
        let file = folder.join(self.each(selector, "download")[0].as_str().unwrap());
        self.click(selector);
        let is_saved = || file.metadata().is_ok_and(|it| it.len() > 0);
        eventually("the download ends", is_saved);
        file
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    pub fn tab_to(&mut self, selector: &str) {
        let focused = format!("document.activeElement.matches({selector:?})");
        let reached = (0..200).any(|_| {
            self.press("Tab", 9);
            self.evaluate(&focused) == true
        });
        assert!(reached, "Tab does not reach {selector}");
    }

    /// By how many pixels the page is wider than the window.
    pub fn sideways_scroll(&mut self) -> Value {
        self.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// Of each element that the selector matches.
    #[track_caller]
    pub fn each(&mut self, selector: &str, property: &str) -> Vec<Value> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(e => e.{property})");
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.each(selector, "textContent").into()).unwrap()
    }

    pub fn resize(&mut self, width: u32) {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn prefer(&mut self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features);
    }

    pub fn press(&mut self, key: &str, code: u8) {
        let text = if key == "Enter" { "\r" } else { "" };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Whatever reached the console, and every request but those for the page's `own` addresses.
    pub fn complaints(&self, own: &str) -> Vec<&Value> {
        let is_complaint = |event: &&Value| match event["method"].as_str().unwrap() {
            "Log.entryAdded" | "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" => true,
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                !url.contains(own) && !url.starts_with("data:")
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).collect()
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let pipe = self.process.child.stdin.as_mut().unwrap();
        pipe.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(patience()).expect(method);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}
