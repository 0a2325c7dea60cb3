use std::fs;

use crate::experiment::tests::{RESET, refusal};
use crate::experiment::{Draft, Overrides};

const FILE: &str =
    "name = \"é\"\nduration = \"9s\"\nseed = 1\n[target]\npid = 7\n[[fault]]\nkind = \"reset\"\n";

fn load(name: &str, bytes: &[u8]) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let plan =
        Draft::load(path.to_str().unwrap()).and_then(|draft| draft.plan(&Overrides::default()));
    plan.map(|plan| plan.describe())
        .map_err(|refusal| refusal.0)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let plain = load("x.toml", FILE.as_bytes()).unwrap();
    let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    for bytes in [
        windows.as_bytes().to_vec(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        FILE.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        assert_eq!(load("x.toml", &bytes).unwrap(), plain);
    }
}

#[test]
fn what_is_not_toml_is_named() {
    let huge = vec![b'#'; 2 << 20];
    for (name, bytes, cause) in [
        ("x.yaml", FILE.as_bytes(), "YAML"),
        ("x", b"name: x\nfault:\n  - kind: reset\n", "YAML"),
        ("x", b"{\"name\": \"x\"}", "JSON"),
        ("x", b" \n# nothing\n", "empty"),
        ("x", b"\x7fELF\x02\x01\x01\0\0", "binary"),
        ("x", b"a = 1\nname = \"\xe9\"", "line 2"),
        ("x", &huge, "1 MiB"),
        ("x", "name = “x”".as_bytes(), "curly quotes"),
        ("x", "name\u{a0}= 'x'".as_bytes(), "non-breaking"),
        ("x", b"name =\nduration = '1s'", "no value"),
        ("x", b"duration = 30s", "in quotes"),
        ("x", b"a = ['b'\n[[fault]]\n", "closing ]"),
        ("x", b"```toml\nname = 'x'\n```", "Markdown"),
        ("x", b"[fault]\n[fault]\n", "[[fault]]"),
        ("x", b"[fault]\nkind = 'reset'\n", "[[fault]]"),
        ("x", b"format = 2\nnovelty = 1", "format 2"),
    ] {
        let message = load(name, bytes).unwrap_err();
        assert!(message.contains(cause), "{cause}: {message}");
    }
    assert!(Draft::load("/").unwrap_err().0.contains("folder"));
}

#[test]
fn every_mistake_is_shown_once_with_its_line() {
    let text = "name = \"x\"\ndurration = \"9s\"\n\n[[fault]]\nkind = \"rest\"\n";
    let draft = Draft::parse(text, "x.toml", ".").unwrap();
    let message = draft.check().unwrap_err().0;
    let expected = r#"x.toml:2:1: unknown key "durration" at the top of the file
  |
2 | durration = "9s"
  | ^^^^^^^^^
  help: did you mean `duration`?

error: x.toml:5:8: unknown kind "rest"
  |
5 | kind = "rest"
  |        ^^^^^^
  help: did you mean "reset"?"#;
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn stray_keys_are_sent_home_and_reserved_ones_explained() {
    for (text, help) in [
        ("window = '1s'", "belongs in [abort]"),
        ("target.seed = 1", "above the first table"),
        ("postgres.url = 'x'", "`dsn`"),
        ("service.bus = 6379", "did you mean `services`?"),
        ("health = 1", "must be a table"),
    ] {
        let message = refusal(&format!("{RESET}\n{text}"));
        assert!(message.contains(help), "{message}");
    }
}

#[test]
fn messages_show_no_password_and_no_control_character() {
    for text in [
        "postgres.dns = 'postgresql://app:hunter2@db/app'",
        "postgres.dsn = 'postgresql://app:hunter2'",
        "postgres.dsn = 'host=db password=a hunter2'",
        "postgres.dsn = \"postgresql://app:hunter2@db/app",
        "postgres.dsn = postgresql://app:hunter2@db/app",
        "postgres = { dsn = 'postgresql://app:hunter2@db/app', port = 0 }",
        "postgres.password = 'hunter2'",
        "rollback.command = 'PGPASSWORD=hunter2 psql'",
        "rollback.comand = ['x', '--password', 'hunter2']",
        "baseline = 'postgresql://app:hunter2@db/app'",
        "baseline = \"\\u001b[31m\"",
        "baseline = '\u{1b}[31m'",
    ] {
        let message = refusal(&format!("{RESET}\n{text}"));
        assert!(!message.contains("hunter2"), "{message}");
        assert!(!message.contains('\u{1b}'), "{message}");
    }
}

#[test]
fn a_file_cut_or_damaged_anywhere_is_refused_or_read() {
    for (offset, _) in FILE.char_indices() {
        let (before, after) = FILE.split_at(offset);
        for damage in ["\"", "[", "é", "\n", "\t", "=", "\\"] {
            for rest in ["", after] {
                let text = format!("{before}{damage}{rest}");
                let checked = Draft::parse(&text, "x.toml", ".").and_then(|draft| draft.check());
                assert!(checked.err().is_none_or(|it| it.0.starts_with("x.toml:")));
            }
        }
    }
}
