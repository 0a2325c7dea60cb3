//! The flags of `pgchaos inject`: one for each key of `[[fault]]`.

use clap::Args;

use super::{CommonFlags, KeyFlags};
use crate::experiment::keys::{self, Group};
use crate::experiment::{Plan, Refusal};

#[derive(Args, Clone, Debug, Default)]
pub struct InjectFlags {
    #[arg(help = keys::find("fault", "kind").map(|key| key.fill_in("{choices}", "")).unwrap_or_default())]
    kind: String,
    #[command(flatten)]
    schedule: KeyFlags<{ Group::Schedule as u8 }>,
    #[command(flatten)]
    trigger: KeyFlags<{ Group::Trigger as u8 }>,
    #[command(flatten)]
    of_kinds: KeyFlags<{ Group::Kind as u8 }>,
    #[command(flatten)]
    common: CommonFlags,
}

impl InjectFlags {
    pub fn plan(&self) -> Result<Plan, Refusal> {
        let mut overrides = self.common.without_file()?;
        overrides.set("fault.kind", &self.kind);
        self.schedule.apply(&mut overrides);
        self.trigger.apply(&mut overrides);
        self.of_kinds.apply(&mut overrides);
        if let Some(service) = self.common.chosen_service()? {
            overrides.set("fault.service", &service);
        }
        overrides.injection()
    }
}
