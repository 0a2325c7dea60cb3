//! Claims a run's id, which names its folder and its cgroup.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use super::cgroup::Cgroup;
use super::run_folder::RunFolder;
use super::undo_journal::{Journal, Ownership};

/// Each `mkdir` succeeds for one run only, and a run removes only what it has made. The cgroup
/// decides between runs that have different runtime folders.
pub(super) fn claim_id(folder: &Path, cgroup: &Cgroup) -> Result<(RunFolder, Journal)> {
    let folder = RunFolder::create(folder)?;
    let claim = || {
        let journal = Journal::create(&folder.journal_path(), cgroup.clone())?;
        cgroup.create()?;
        let record = || {
            let inode = cgroup.path().metadata()?.ino();
            journal.name_cgroup(cgroup.clone(), Ownership::Inode(inode))
        };
        record().inspect_err(|_| drop(cgroup.remove()))?;
        anyhow::Ok(journal)
    };
    let journal = claim().inspect_err(|_| {
        let _else_the_next_start_does = folder.remove();
    })?;
    Ok((folder, journal))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::{fs, thread};

    use super::super::undo_after_crash::dead_runs::clean_up_in;
    use super::*;

    #[test]
    fn of_two_runs_with_one_id_one_wins_and_keeps_what_it_made() {
        for round in 0..200 {
            let top = tempfile::tempdir().unwrap();
            let cgroup = Cgroup::at(top.path().join("cgroup"));
            let shares_folder = round % 2 == 0;
            let folders =
                ["a", if shares_folder { "a" } else { "b" }].map(|it| top.path().join(it));
            let (start, cgroup) = (&Barrier::new(2), &cgroup);
            let outcomes = thread::scope(|scope| {
                let racers = folders.each_ref().map(|folder| {
                    scope.spawn(move || {
                        start.wait();
                        claim_id(folder, cgroup)
                    })
                });
                racers.map(|racer| racer.join().unwrap())
            });
            let ([Ok((folder, _)), Err(error)] | [Err(error), Ok((folder, _))]) = outcomes else {
                panic!("not exactly one run got the id");
            };
            assert!(error.to_string().contains("another run has it"), "{error}");
            assert!(cgroup.path().exists() && folder.journal_path().exists());
            assert_eq!(top.path().read_dir().unwrap().count(), 2);
        }
    }

    #[test]
    fn cleaning_up_a_run_that_died_claiming_removes_only_a_cgroup_of_its_own() {
        for is_anothers in [false, true] {
            let top = tempfile::tempdir().unwrap();
            let runs = top.path().join("runs");
            let cgroup = Cgroup::at(top.path().join("cgroup"));
            fs::create_dir(&runs).unwrap();
            let folder = RunFolder::create(&runs.join("id")).unwrap();
            Journal::create(&folder.journal_path(), cgroup.clone()).unwrap();
            drop(folder);
            cgroup.create().unwrap();
            if is_anothers {
                cgroup.child("guardian").create().unwrap();
            }
            // A test that forks meanwhile has a copy of the lock until its exec.
            while clean_up_in(&runs).is_empty() {}
            assert!(!runs.join("id").exists());
            assert_eq!(cgroup.path().exists(), is_anothers);
            assert_eq!(cgroup.child("guardian").path().exists(), is_anothers);
        }
    }

    #[test]
    fn a_run_that_retires_twice_leaves_the_next_holder_of_its_id_alone() {
        let top = tempfile::tempdir().unwrap();
        let (path, cgroup) = (top.path().join("id"), Cgroup::at(top.path().join("cgroup")));
        let (first, journal) = claim_id(&path, &cgroup).unwrap();
        // The kernel does not give a cgroup's inode out again, and a disk's file system does.
        let _keeps_the_inode = fs::File::open(cgroup.path()).unwrap();
        first.retire(&journal).unwrap();
        let (second, _) = claim_id(&path, &cgroup).unwrap();
        cgroup.child("guardian").create().unwrap();
        first.retire(&journal).unwrap();
        assert!(second.journal_path().exists() && cgroup.child("guardian").path().exists());
    }
}
