//! `command`: the user's own command is the fault, and another may undo it.

use super::*;

impl Keys for Command {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("run", Shape::Command, "The command that is the fault.").required(),
        key("undo", Shape::Command, "The command that takes it back. It runs even if pgchaos is killed.")
            .flag(Group::Kind, "COMMAND", "command: the command that undoes it"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let undo = section.get("undo", values::argv);
        let run = section.require("run", "\"./break.sh\"", values::argv)?;
        Some(Self { run, undo })
    }
}

impl Definition for Command {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let Self { run, undo } = *self;
        let lifetime = if undo.is_some() { UntilLifted } else { Once };
        let act = ServerAct::Command { run, undo };
        (Behaviour::OnServer(act), lifetime, Failure)
    }

    fn details(&self) -> String {
        let run = command_line(&self.run);
        match &self.undo {
            Some(undo) => format!(" `{run}`, undone by `{}`", command_line(undo)),
            None => format!(" `{run}`"),
        }
    }

    fn needs_target() -> bool {
        false
    }

    fn why_no_hold(&self) -> Option<Problem> {
        let problem = Problem::new("a command with no `undo` has nothing to `hold`");
        let help = "add `undo`, or leave `hold` out";
        self.undo.is_none().then(|| problem.help(help))
    }
}
