//! Source files as a CI system names them: from the top of its checkout.

use std::path::{Path, PathBuf};

use quick_junit::TestCase;

use super::printable;
use crate::history::Source;

pub struct Workspace {
    /// What a source's file is relative to.
    folder: PathBuf,
    /// The first of these that holds a file gives its name.
    roots: Vec<PathBuf>,
}

impl Workspace {
    /// `folder` is where the command ran.
    pub fn around(folder: &Path) -> Self {
        let checkout = std::env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
        Self::within(checkout, folder)
    }

    pub fn within(checkout: Option<PathBuf>, folder: &Path) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let folder = real(folder.into());
        let tree = folder.ancestors().find(|it| it.join(".git").exists());
        let roots = [checkout.map(real), tree.map(Into::into)];
        let roots = roots.into_iter().flatten().filter(|it| it.is_absolute());
        Self {
            roots: roots.collect(),
            folder,
        }
    }

    /// A file outside the checkout keeps the name that it has.
    pub fn file_of(&self, source: &Source) -> Option<String> {
        let file = Path::new(source.file.as_ref()?);
        let whole = self.folder.join(file);
        let within = self.roots.iter().find_map(|it| whole.strip_prefix(it).ok());
        Some(printable(&within.unwrap_or(file).to_string_lossy()))
    }

    /// Gives a JUnit test case the attributes `file` and `line`.
    pub fn locate(&self, case: &mut TestCase, source: &Source) {
        let Some(file) = self.file_of(source) else {
            return;
        };
        case.extra.insert("file".into(), file.into());
        let line = source.line.map(|it| ("line".into(), it.to_string().into()));
        case.extra.extend(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_from_the_checkout_or_else_from_the_work_tree() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("repo/shop");
        std::fs::create_dir_all(&folder).unwrap();
        let name = |checkout: Option<&Path>, file: &str| {
            let source = Source {
                file: Some(file.into()),
                ..Source::default()
            };
            let workspace = Workspace::within(checkout.map(Into::into), &folder);
            workspace.file_of(&source).unwrap()
        };
        std::fs::create_dir(top.path().join("repo/.git")).unwrap();
        assert_eq!(name(None, "a.py"), "shop/a.py");
        assert_eq!(name(Some(top.path()), "a.py"), "repo/shop/a.py");
        assert_eq!(name(Some(Path::new("/elsewhere")), "a.py"), "shop/a.py");
        assert_eq!(name(None, "/usr/lib/b.py"), "/usr/lib/b.py");
    }
}
