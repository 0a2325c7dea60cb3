//! What the tests need of the machine.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, process};

use nix::unistd::{Uid, User};
use tempfile::TempDir;

pub fn require_root() {
    assert!(
        Uid::effective().is_root(),
        "these tests need root; run them with `cargo xtask test`"
    );
}

pub fn is_guest() -> bool {
    env::var_os("PGCHAOS_IN_GUEST").is_some()
}

/// For tests that touch the root cgroup or systemd.
pub fn require_guest() {
    assert!(
        is_guest(),
        "this test needs a machine of its own; run it with `cargo xtask vm`"
    );
}

pub fn unprivileged_user() -> User {
    User::from_name("nobody").unwrap().expect("a user `nobody`")
}

/// No other running test has this name, or one that starts with it. It fits the 15 bytes of a
/// process name, with one to spare.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    format!("pgt{:06x}-{serial:04x}", process::id())
}

/// A folder that unprivileged processes can enter.
pub fn scratch_folder() -> TempDir {
    let folder = TempDir::with_prefix("pgt-").unwrap();
    std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    folder
}

pub fn pgchaos_binary() -> PathBuf {
    env::var_os("PGCHAOS_BIN").map_or_else(|| built("pgchaos"), PathBuf::from)
}

/// A binary that cargo built along with the running one.
pub fn built(name: &str) -> PathBuf {
    let running = env::current_exe().unwrap();
    // Tests are in `PROFILE/deps`, binaries in `PROFILE`.
    let mut candidates = running.ancestors().skip(1).take(2).map(|up| up.join(name));
    candidates
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not built; run `cargo xtask test`"))
}

/// A folder that xtask installed, and named in `variable`.
pub fn installed(variable: &str) -> PathBuf {
    let folder = env::var_os(variable).map(PathBuf::from);
    folder.unwrap_or_else(|| panic!("{variable} is not set; `cargo xtask test` sets it"))
}

/// PATH, behind a Node.js that is new enough for every example. Where xtask could install none, it
/// leaves out the tests of those that need it.
pub fn path_with_node() -> OsString {
    let (node, rest) = (env::var_os("PGCHAOS_TEST_QUEUES_NODE"), env::var_os("PATH"));
    env::join_paths(
        node.map(PathBuf::from)
            .into_iter()
            .chain(env::split_paths(&rest.unwrap())),
    )
    .unwrap()
}

/// Also looks where administrators' tools are, which a user's PATH may leave out.
pub fn program(name: &str) -> PathBuf {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/sbin:/sbin"), "/"))
        .unwrap_or_else(|_| panic!("{name} is not installed; `cargo xtask test` installs it"))
}
