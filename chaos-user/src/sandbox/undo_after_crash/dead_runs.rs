//! Cleaning up after runs that died together with their guardians.

use std::path::Path;
use std::{fs, io};

use anyhow::Result;

use crate::sandbox::run_folder::{RunFolder, runs_folder};
use crate::sandbox::undo_journal::Journal;

/// For a start that opens no sandbox of its own.
pub fn clean_up_dead_runs() -> Result<Vec<String>> {
    Ok(clean_up_in(&runs_folder()?))
}

/// A sentence for each dead run. Trouble with one is reported, and never stops the new run.
pub fn clean_up_in(runs: &Path) -> Vec<String> {
    let clean_up = |entry: fs::DirEntry| {
        let run = entry.file_name().display().to_string();
        match clean_up_one(&entry.path()) {
            Ok(what) => Some(format!("swept up after the dead run {run}: {}", what?)),
            Err(error) => Some(format!("cannot sweep up after the run {run}: {error:#}")),
        }
    };
    match fs::read_dir(runs).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries.into_iter().filter_map(clean_up).collect(),
        Err(error) => vec![format!(
            "cannot look for dead runs in {}: {error}",
            runs.display()
        )],
    }
}

fn clean_up_one(path: &Path) -> Result<Option<String>> {
    const MOST_LISTED: usize = 8;
    let Some(folder) = RunFolder::claim_if_dead(path)? else {
        return Ok(None);
    };
    if !folder.journal_path().try_exists()? {
        return folder.remove().map(|()| None);
    }
    let journal = Journal::reopen(&folder.journal_path())?;
    let outcome = journal.undo_all()?;
    folder.retire(&journal)?;
    // What fails even now is told this once, not at every start to come.
    folder.remove()?;

    let mut told = outcome.undone;
    if told.len() > MOST_LISTED {
        let rest = told.split_off(MOST_LISTED);
        told.push(format!("undid {} more", rest.len()));
    }
    told.push("removed its journal".into());
    told.extend(outcome.failures);
    Ok(Some(told.join("; ")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::sandbox::cgroup::Cgroup;
    use crate::sandbox::undo::Undo;

    /// Unlocked, so dead. Gives its folder, and the folder that its journal names.
    fn dead_run(top: &Path) -> [std::path::PathBuf; 2] {
        let [run, data] = ["runs/old", "data"].map(|name| top.join(name));
        fs::create_dir_all(&run).unwrap();
        fs::set_permissions(&run, fs::Permissions::from_mode(0o700)).unwrap();
        fs::create_dir(&data).unwrap();
        let journal = Journal::create(&run.join("journal"), Cgroup::at(top.join("none"))).unwrap();
        journal.record(Undo::Folder(data.clone())).unwrap();
        [run, data]
    }

    #[test]
    fn a_dead_run_is_undone_and_removed() {
        let top = tempfile::tempdir().unwrap();
        let [run, data] = dead_run(top.path());
        let told = clean_up_in(run.parent().unwrap());
        let start = "swept up after the dead run old: removed";
        assert!(told[0].starts_with(start), "{told:?}");
        assert!(!run.exists() && !data.exists());
    }

    #[test]
    fn a_living_run_is_left_alone() {
        let top = tempfile::tempdir().unwrap();
        let [run, data] = dead_run(top.path());
        let _alive = RunFolder::join(&run).unwrap().unwrap();
        assert_eq!(clean_up_in(run.parent().unwrap()), [""; 0]);
        assert!(data.exists());
    }

    #[test]
    fn a_journal_that_others_could_have_written_is_not_obeyed() {
        let top = tempfile::tempdir().unwrap();
        let [run, data] = dead_run(top.path());
        fs::set_permissions(&run, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(clean_up_in(run.parent().unwrap())[0].contains("only root can write"));
        assert!(data.exists());
    }
}
