//! The man pages and the completions, in the programs that read them.

use std::process::Command;

use pgchaos_tests::*;

/// The commands that `--help` lists.
fn commands(pgchaos: &Pgchaos) -> Vec<String> {
    let help = pgchaos.call("--help").finish().stdout();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let lines = listed.take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut names: Vec<_> = names
        .filter(|name| !["", "help"].contains(name))
        .map(String::from)
        .collect();
    names.sort();
    assert!(names.contains(&"inject".into()), "{help}");
    names
}

/// Runs `script` in the shell, with pgchaos's completions in the file `_pgchaos`.
fn in_shell(pgchaos: &Pgchaos, shell: &str, script: &str) -> Vec<String> {
    let completions = pgchaos.call(&format!("completions {shell}")).finish();
    pgchaos.write("_pgchaos", &completions.exits(0).stdout());
    let printed = output_of(
        Command::new("timeout")
            .arg(patience().as_secs().to_string())
            .args([shell, "-c", script])
            .current_dir(pgchaos.folder())
            .env("HOME", pgchaos.folder()),
    );
    let words = printed
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    let mut words: Vec<_> = words
        .filter(|word| !word.starts_with('-'))
        .map(String::from)
        .collect();
    words.sort();
    words
}

#[test]
fn each_command_has_a_page_that_groff_sets_without_a_warning() {
    let pgchaos = Pgchaos::create();
    pgchaos.call("man --out man1").finish().exits(0);
    let commands = commands(&pgchaos);
    assert_eq!(pgchaos.files_in("man1").len(), commands.len() + 1);
    let set = |page: &str| {
        let mut groff = Command::new(host::program("groff"));
        groff.args(["-man", "-ww", "-k", "-Tutf8", "-P-cbou"]);
        let output = groff.arg(pgchaos.path(page)).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{page}");
        String::from_utf8(output.stdout).unwrap()
    };
    let front = set("man1/pgchaos.1");
    assert!(front.contains("PGCHAOS_ENABLED") && front.contains("EXIT STATUS"));
    for command in commands {
        assert!(front.contains(&format!("pgchaos-{command}(1)")));
        assert!(set(&format!("man1/pgchaos-{command}.1")).contains("SYNOPSIS"));
    }
    let printed = pgchaos.call("man inject").finish().stdout();
    assert_eq!(printed.trim(), pgchaos.read("man1/pgchaos-inject.1").trim());
    assert!(printed.contains(r"\-\-min\-rows"));
    pgchaos
        .call("man guardian")
        .finish()
        .exits(2)
        .says("inject");
}

#[test]
fn bash_completes_commands_kinds_and_triggers() {
    let pgchaos = Pgchaos::create();
    let complete = |typed: &str| {
        let script = format!(
            r#"source _pgchaos; COMP_WORDS=(pgchaos {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _pgchaos pgchaos "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; printf '%s\n' "${{COMPREPLY[@]}}""#
        );
        in_shell(&pgchaos, "bash", &script)
    };
    assert_eq!(complete("''"), commands(&pgchaos));
    assert_eq!(complete("inject bl"), ["blackhole"]);
    assert_eq!(complete("inject reset --when after-c"), ["after-commit"]);
}

#[test]
fn fish_completes_commands_and_triggers() {
    let pgchaos = Pgchaos::create();
    let complete = |typed| {
        let script = format!("source _pgchaos; complete --do-complete 'pgchaos {typed}'");
        in_shell(&pgchaos, "fish", &script)
    };
    assert_eq!(complete(""), commands(&pgchaos));
    assert_eq!(complete("inject reset --when after-c"), ["after-commit"]);
}

/// zsh completes only on a terminal, so one zsh types into another.
#[test]
fn zsh_completes_a_kind() {
    let script = r#"zmodload zsh/zpty; zpty inner zsh -f -i
        zpty -w inner 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; pgchaos() { echo "<$2>" }'
        zpty -w inner $'pgchaos inject bl\t'
        zpty -r inner shown '*<bl*>*'; echo ${${shown##*<}%%>*}"#;
    assert_eq!(in_shell(&Pgchaos::create(), "zsh", script), ["blackhole"]);
}

#[test]
fn the_help_opens_with_three_commands_that_exist() {
    let pgchaos = Pgchaos::create();
    let help = pgchaos.call("--help").finish().exits(0).stdout();
    let (opening, _) = help.split_once("Usage:").unwrap();
    let shown = opening.split(" pgchaos ").skip(1);
    let shown = Vec::from_iter(shown.filter_map(|rest| rest.split_whitespace().next()));
    assert_eq!(shown, ["demo", "explore", "run"], "{help}");
    let commands = commands(&pgchaos);
    assert!(shown.iter().all(|it| commands.contains(&it.to_string())));
}
