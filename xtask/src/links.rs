//! Holds each relative link in the README and in `docs/` to a file that exists, and to its heading.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub fn check(workspace: &Path) -> Result<()> {
    let mut pages = vec![workspace.join("README.md")];
    for entry in workspace.join("docs").read_dir()? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    let mut broken = Vec::new();
    for page in &pages {
        let text = fs::read_to_string(page)?;
        let dead = links(&text).filter(|link| !resolves(page, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.display())));
    }
    ensure!(
        broken.is_empty(),
        "these links lead nowhere:\n{}",
        broken.join("\n")
    );
    Ok(())
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let file = match path {
        "" => page.to_owned(),
        _ => page.with_file_name(path),
    };
    if wanted.is_empty() {
        return file.exists();
    }
    fs::read_to_string(file).is_ok_and(|text| anchors(&text).any(|anchor| anchor == wanted))
}

fn links(text: &str) -> impl Iterator<Item = &str> {
    prose(text)
        .flat_map(|line| line.split("](").skip(1))
        .filter_map(|rest| Some(rest.split_once(')')?.0))
        .filter(|link| !link.contains("://"))
}

/// As GitHub makes them of the headings.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    let headings = prose(text).filter(|line| line.starts_with('#'));
    headings.map(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase();
        let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
        title.replace(' ', "-").chars().filter(is_kept).collect()
    })
}

/// The lines outside blocks of code, where `#` starts a comment.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n```").step_by(2).flat_map(str::lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_file_or_heading_is_named_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let docs = root.path().join("docs");
        fs::create_dir(&docs).unwrap();
        let page =
            "# 1. The `[queue]`, in short\n```sh\n# comment [a](code.md)\n```\n[up](../README.md)";
        fs::write(docs.join("a.md"), page).unwrap();
        let readme = "# Top\n[a](docs/a.md#1-the-queue-in-short) [b](#top) [c](https://example.com)\n\
                      [d](docs/b.md) [e](docs/a.md#comment-acodemd) [f](#bottom) [g](docs)";
        fs::write(root.path().join("README.md"), readme).unwrap();
        let error = check(root.path()).unwrap_err().to_string();
        let named = error.lines().filter_map(|line| line.split_once(": "));
        let named: Vec<_> = named.map(|(_, link)| link).collect();
        assert_eq!(named, ["docs/b.md", "docs/a.md#comment-acodemd", "#bottom"]);
    }
}
