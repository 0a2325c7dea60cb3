//! Follows docs/tutorial.md, by its blocks of code:
//!
//! - one with a `title` is a file to write, or as a `diff` a change to that file;
//! - in a `console` block, each command must print the lines below it, in which `…` stands for any
//!   text. It must exit 0, unless `echo $?` follows it;
//! - in a `yaml` block, each step's command must exit 0.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::{env, fs};

use pgchaos_tests::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md");
/// The test is root already, and the real sudo would look for an installed pgchaos.
const SUDO: &str = "#!/bin/sh\n[ \"$1\" = -E ] && shift\nexec env \"$@\"\n";
const ASKS_FOR_THE_STATUS: &str = "\n$ echo $?\n";

/// The reader's folder, and the shell in it.
struct Reader {
    pgchaos: Pgchaos,
    site_packages: String,
    statuses: Vec<i32>,
}

impl Reader {
    fn create() -> Self {
        let pgchaos = Pgchaos::create();
        pgchaos.write("bin/sudo", SUDO);
        fs::set_permissions(pgchaos.path("bin/sudo"), PermissionsExt::from_mode(0o755)).unwrap();
        let binary = host::pgchaos_binary().canonicalize().unwrap();
        symlink(binary, pgchaos.path("bin/pgchaos")).unwrap();
        let mut python = Command::new(host::installed("PGCHAOS_TEST_PYTHON").join("bin/python"));
        python.args(["-c", "import site; print(site.getsitepackages()[0])"]);
        Self {
            pgchaos,
            site_packages: output_of(&mut python).trim().to_owned(),
            statuses: Vec::new(),
        }
    }

    fn enter(&mut self, line: &str, shown: &str, status: i32) {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec {line} 2>&1")]);
        command.current_dir(self.pgchaos.folder());
        command.stdin(Stdio::null());
        for (name, value) in self.pgchaos.call("").command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let (bin, path) = (self.pgchaos.path("bin"), env::var("PATH").unwrap());
        let ended = Invocation { command }
            .without_env("PGCHAOS_ENABLED")
            .env("PATH", format!("{}:{path}", bin.display()))
            // pip finds the pinned driver there, and so downloads nothing.
            .env("PYTHONPATH", &self.site_packages)
            .env("PIP_NO_INDEX", "1")
            .finish();
        let printed = ended.stdout();
        assert_eq!(ended.status.code(), Some(status), "{line}\n{printed}");
        let words = on_one_line(&printed);
        let mut rest = words.as_str();
        for part in shown.split(['\n', '…']).map(on_one_line) {
            let Some((_, after)) = rest.split_once(&part) else {
                panic!("`{line}` did not print {part:?} where the page shows it:\n{printed}");
            };
            rest = after;
        }
        self.statuses.push(status);
    }

    fn follow_console(&mut self, block: &str) {
        let (block, status) = match block.split_once(ASKS_FOR_THE_STATUS) {
            Some((block, status)) => (block, status.trim().parse().expect(status)),
            None => (block, 0),
        };
        let entries = Vec::from_iter(block.strip_prefix("$ ").expect(block).split("\n$ "));
        for (index, entry) in entries.iter().enumerate() {
            let (line, shown) = entry.split_once('\n').unwrap_or((entry, ""));
            let is_last = index + 1 == entries.len();
            self.enter(line, shown, if is_last { status } else { 0 });
        }
    }

    fn apply(&self, file: &str, diff: &str) {
        let without = |sign| {
            let lines = diff.lines().filter(|line| !line.starts_with(sign));
            String::from_iter(lines.flat_map(|line| [&line[1..], "\n"]))
        };
        let (text, old) = (self.pgchaos.read(file), without('+'));
        assert_eq!(text.matches(&old).count(), 1, "{file} lacks\n{old}");
        self.pgchaos.write(file, &text.replace(&old, &without('-')));
    }
}

/// A terminal wraps lines where a pipe does not.
fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn each_command_exits_and_prints_as_the_page_shows() {
    let mut reader = Reader::create();
    let page = fs::read_to_string(PAGE).unwrap();
    for block in page.split("\n```").skip(1).step_by(2) {
        let (info, text) = block.split_once('\n').unwrap();
        let (language, file) = info.split_once(" title=").unwrap_or((info, ""));
        match (language, file.trim_matches('"')) {
            ("console", "") => reader.follow_console(text),
            ("yaml", "") => {
                for step in text.lines().filter_map(|line| line.split_once("run: ")) {
                    reader.enter(step.1, "", 0);
                }
            }
            (_, "") => panic!("nothing follows this block:\n{block}"),
            ("diff", file) => reader.apply(file, text),
            (_, file) => reader.pgchaos.write(file, &format!("{text}\n")),
        }
    }
    let statuses = reader.statuses;
    assert!(
        statuses.contains(&1) && statuses.ends_with(&[0]),
        "the page must find a bug, and then mend it: {statuses:?}"
    );
}
