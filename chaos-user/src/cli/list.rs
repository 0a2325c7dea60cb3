//! `pgchaos list`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::print;
use crate::experiment::catalogue;

#[derive(Args)]
pub struct Arguments {
    /// Print an array, with each experiment's file
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    if arguments.json {
        let entries = catalogue().map(|(name, hypothesis, file)| json!({ "name": name, "hypothesis": hypothesis, "file": file }));
        print(serde_json::to_string_pretty(&entries.collect::<Vec<_>>())?);
    } else {
        let widths = catalogue().map(|(name, ..)| name.len());
        let width = widths.max().unwrap_or_default();
        catalogue().for_each(|(name, hypothesis, _)| print(format!("{name:width$}  {hypothesis}")));
    }
    Ok(0)
}
