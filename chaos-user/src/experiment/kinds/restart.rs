//! `restart`: the server goes down and comes back, by `run` unless it is the disposable one.

use super::*;

impl Keys for Restart {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("run", Shape::Command, "The command that restarts your server.")
            .otherwise("the disposable server").flag(Group::Kind, "COMMAND", "command, restart: the command to run, which is not given to a shell"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let run = section.get("run", values::argv);
        Some(Self { run })
    }
}

impl Definition for Restart {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let act = ServerAct::Restart(self.run);
        (Behaviour::OnServer(act), Once, Failure)
    }

    fn details(&self) -> String {
        let by = |run: &Argv| format!(" by `{}`", command_line(run));
        self.run.as_ref().map(by).unwrap_or_default()
    }

    fn why_no_hold(&self) -> Option<Problem> {
        let cause = "`run` stops the server and starts it again, so there is nothing to `hold`";
        let help =
            "to keep it down, use the kind command: stop it in `run`, and start it in `undo`";
        self.run.is_some().then(|| Problem::new(cause).help(help))
    }
}
