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

/// A sentence for each dead run. Trouble with one is told, and never stops the new run.
pub fn clean_up_in(runs: &Path) -> Vec<String> {
    let entries = match fs::read_dir(runs).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => {
            return vec![format!(
                "cannot look for dead runs in {}: {error}",
                runs.display()
            )];
        }
    };
    entries
        .into_iter()
        .filter_map(|entry| {
            let run = entry.file_name();
            let run = run.display();
            match clean_up_one(&entry.path()) {
                Ok(None) => None,
                Ok(Some(what)) => Some(format!("swept up after the dead run {run}: {what}")),
                Err(error) => Some(format!("cannot sweep up after the run {run}: {error:#}")),
            }
        })
        .collect()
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

    /// Unlocked, so dead. Its journal names the folder `data`.
    fn dead_run(top: &Path) -> std::path::PathBuf {
        let run = top.join("runs/old");
        fs::create_dir_all(&run).unwrap();
        fs::set_permissions(&run, fs::Permissions::from_mode(0o700)).unwrap();
        fs::create_dir(top.join("data")).unwrap();
        let journal = Journal::create(&run.join("journal"), Cgroup::at(top.join("none"))).unwrap();
        journal.record(Undo::Folder(top.join("data"))).unwrap();
        run
    }

    #[test]
    fn a_dead_run_is_undone_and_removed() {
        let top = tempfile::tempdir().unwrap();
        let run = dead_run(top.path());
        let told = clean_up_in(run.parent().unwrap());
        assert!(
            told[0].starts_with("swept up after the dead run old: removed"),
            "{told:?}"
        );
        assert!(!run.exists() && !top.path().join("data").exists());
    }

    #[test]
    fn a_living_run_is_left_alone() {
        let top = tempfile::tempdir().unwrap();
        let run = dead_run(top.path());
        let _alive = RunFolder::join(&run).unwrap().unwrap();
        assert_eq!(clean_up_in(run.parent().unwrap()), [""; 0]);
        assert!(top.path().join("data").exists());
    }

    #[test]
    fn a_journal_that_others_could_have_written_is_not_obeyed() {
        let top = tempfile::tempdir().unwrap();
        let run = dead_run(top.path());
        fs::set_permissions(&run, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(clean_up_in(run.parent().unwrap())[0].contains("only root can write"));
        assert!(top.path().join("data").exists());
    }
}
