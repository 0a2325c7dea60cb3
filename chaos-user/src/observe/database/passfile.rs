//! libpq's password file: `host:port:database:user:password` on each line.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// `wanted` is the host, port, database and user.
pub fn password(file: &Path, wanted: [&str; 4]) -> Option<String> {
    if file.metadata().ok()?.mode() & 0o077 != 0 {
        let file = file.display();
        tracing::warn!("ignoring {file}, which others can read; `chmod 600` it");
        return None;
    }
    look_up(&fs::read_to_string(file).ok()?, wanted)
}

fn look_up(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .find_map(|mut line| {
            for wanted in wanted {
                let any = line.starts_with("*:");
                let (value, rest) = field(line);
                line = rest.filter(|_| any || value == wanted)?;
            }
            Some(field(line).0)
        })
}

/// The first field without its escapes, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let mut value = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (value, Some(characters.as_str())),
            '\\' => value.push(characters.next().unwrap_or('\\')),
            plain => value.push(plain),
        }
    }
    (value, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_wins() {
        let text = "#db:5432:app:ann:comment\r\n\
                    db:5432:app:ann\r\n\
                    db:5432:app:ann:a\\:b\\\\c\r\n\
                    \\:\\:1:*:*:ann:six\n\
                    \\*:*:*:bob:starred\n\
                    *:*:*:ann:anywhere\n";
        let find = |host, user| look_up(text, [host, "5432", "app", user]);
        assert_eq!(find("db", "ann").as_deref(), Some("a:b\\c"));
        assert_eq!(find("::1", "ann").as_deref(), Some("six"));
        assert_eq!(find("other", "ann").as_deref(), Some("anywhere"));
        assert_eq!(find("db", "bob"), None);
    }

    #[test]
    fn fuzz() {
        let target = crate::fuzzing::Target {
            name: "password files",
            samples: &["#a\r\ndb:5432:*:ann:a\\:b\\\\\n*:*:*:*:c"],
            words: r"\: \\ *: db ann",
            rounds: 5000,
        };
        target.text(|text| {
            // Any one line of text can be a name and a password, once it is escaped.
            let value = text.replace(['\n', '\r'], "");
            let escaped = value
                .replace('\\', r"\\")
                .replace(':', r"\:")
                .replace('*', r"\*");
            let file = format!("db:1:{escaped}:ann:{escaped}\n{text}");
            assert_eq!(look_up(&file, ["db", "1", &value, "ann"]), Some(value));
            look_up(text, ["db", "5432", "app", "ann"]).map(|password| password.len().min(8))
        });
    }
}
