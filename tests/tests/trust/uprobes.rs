//! A uprobe is on a file, and so meets processes and mounts that are not the target's.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use pgchaos_tests::*;

fn psql(scene: &Scene, statements: &[&str]) -> Command {
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args(statements.iter().map(|sql| format!("--command={sql}")));
    psql.envs(scene.postgres.variables());
    psql
}

/// As a container's filter treats a system call that is newer than it.
fn kill_for_uretprobe() -> std::io::Result<()> {
    const SYS_URETPROBE: u32 = 335;
    let step = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, SYS_URETPROBE, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the program, which points to all of its steps.
    let done = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) };
    Ok(nix::Error::result(done).map(drop)?)
}

/// Makes an overlay mount of `lower`, as an engine does for each container of an image.
struct Overlay(PathBuf);

impl Overlay {
    fn of(lower: &Path, top: &Path, name: &str) -> Self {
        let [merged, empty] = ["merged", "empty"].map(|part| top.join(format!("{name}-{part}")));
        std::fs::create_dir(&merged).unwrap();
        std::fs::create_dir(&empty).unwrap();
        let options = format!("lowerdir={}:{}", empty.display(), lower.display());
        let kind = Some("overlay");
        mount(kind, &merged, kind, MsFlags::empty(), Some(&*options)).unwrap();
        Self(merged)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        umount2(&self.0, MntFlags::MNT_DETACH).unwrap();
    }
}

#[test]
fn a_file_on_two_overlay_mounts_is_probed_once_and_no_process_under_seccomp_dies() {
    enter_private_mounts().unwrap();
    let scene = Scene::around(Postgres::start_with_tls());
    let top = scene.pgchaos.folder();
    let linked = output_of(Command::new("ldd").arg(Postgres::system_binaries().join("psql")));
    let mut words = linked.split_whitespace();
    let library = words.find(|word| word.contains("/libssl.so")).unwrap();
    // A copy is another file, and needs probes of its own.
    let [image, copy] = ["image", "copy"].map(|name| top.join(name));
    for folder in [&image, &copy] {
        std::fs::create_dir(folder).unwrap();
        output_of(Command::new("cp").args(["-pL", library]).arg(folder));
    }
    let [first, second] = ["first", "second"].map(|name| Overlay::of(&image, top, name));

    let run = scene.inject("reset --when before-statement --sql 'into notes' --probes agent");
    let links_after_a_hit_through = |folder: &Path| {
        let mut psql = psql(&scene, &["select 1", "insert into notes values (1)"]);
        psql.env("LD_LIBRARY_PATH", folder).in_cgroup(&scene.cgroup);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { psql.pre_exec(kill_for_uretprobe) };
        assert_eq!(psql.output().unwrap().status.code(), Some(2));
        let objects = BpfObjects::held_by(run.pid()).remaining().into_iter();
        objects.filter(|(kind, _)| *kind == "link_id").count()
    };
    let links = links_after_a_hit_through(&first.0);
    assert_eq!(links_after_a_hit_through(&second.0), links);
    assert!(links_after_a_hit_through(&copy) > links);
    assert_eq!(scene.notes(), 0);

    let mut bystander = psql(&scene, &["insert into notes values (1)"]);
    // SAFETY: as above.
    unsafe { bystander.pre_exec(kill_for_uretprobe) };
    output_of(bystander.env("LD_LIBRARY_PATH", &second.0));
    assert_eq!(run.interrupt().exits(0).all(Event::Hit).len(), 3);
}
