//! What of an earlier exploration still holds.

use super::Options;
use crate::checks::some_of;
use crate::experiment::Refusal;
use crate::explore::inputs::Inputs;
use crate::explore::map::{FILE_NAME, FORMAT, Map};
use crate::explore::point::FaultKind;
use crate::explore::{Template, show};
use crate::history::counted;

const SET_ASIDE: &str = "earlier-map.json";
const START_AGAIN: &str = "help: leave out --resume, to start again";

/// The map to go on with, and the inputs of its cells. Its notes say what was kept.
pub fn begin(template: &Template, options: &Options, id: &str) -> Result<(Map, Inputs), Refusal> {
    let path = options.out.join(FILE_NAME);
    let mut fresh = Map {
        format: FORMAT,
        name: template.plan.name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        seed: template.plan.seed,
        experiment: template.fingerprint(),
        inputs: Some(id.into()),
        folder: template.started.folder.clone(),
        agents: template.started.count,
        kinds: (options.kinds.clone()).unwrap_or_else(|| FaultKind::usual(None)),
        can_count_rows: true,
        ..Map::default()
    };
    if !options.resume || !path.exists() {
        show::remove_repros(&options.out);
        return Ok((fresh, Inputs::new(id, template)));
    }
    let earlier = Map::read(&path).map_err(|error| Refusal(format!("{error:#}")))?;
    let path = path.display();
    if earlier.experiment != fresh.experiment {
        return Err(Refusal(format!(
            "{path} is the map of another experiment, or of this one before it changed\n  {START_AGAIN}"
        )));
    }
    fresh.seed = earlier.seed;
    if earlier.statements.is_empty() {
        return Ok((fresh, Inputs::new(id, template)));
    }

    let cells = counted(earlier.cells.len() as u64, "cell");
    let inputs = match inputs_of(&earlier, &fresh, options) {
        Ok(inputs) => inputs,
        Err(why) => {
            show::remove_repros(&options.out);
            let (from, to) = (options.out.join(FILE_NAME), options.out.join(SET_ASIDE));
            std::fs::rename(from, to)
                .map_err(|error| Refusal(format!("cannot move {path}: {error}")))?;
            fresh.notes.push(format!(
                "--resume started again, as it cannot tell whether the code behind the earlier {cells} has changed: {why}. That map is now {SET_ASIDE}"
            ));
            return Ok((fresh, Inputs::new(id, template)));
        }
    };
    let changes = inputs.changes(template);
    if !changes.is_empty() {
        return Err(Refusal(format!(
            "{path} was made with other code. This has changed since: {}\n  {START_AGAIN}",
            some_of(&changes)
        )));
    }
    let files = counted(inputs.file_count() as u64, "file");
    let kept = format!(
        "--resume kept {cells}, and found no change in the {files} that the agents and the setup read"
    );
    let map = Map {
        kinds: fresh.kinds,
        folder: fresh.folder,
        notes: vec![kept],
        doubts: Vec::new(),
        errors: Vec::new(),
        ..earlier
    };
    Ok((map, inputs))
}

/// The inputs of the earlier map. The error says why they are not known.
fn inputs_of(earlier: &Map, fresh: &Map, options: &Options) -> Result<Inputs, String> {
    if earlier.inputs.is_none() || earlier.version != fresh.version {
        return Err("another version of pgchaos made the map".into());
    }
    let inputs = Inputs::read(&options.out).map_err(|error| format!("{error:#}"))?;
    if earlier.inputs.as_ref() != Some(&inputs.id) {
        return Err("inputs.json is that of another map".into());
    }
    inputs.unknown.clone().map_or(Ok(inputs), Err)
}
