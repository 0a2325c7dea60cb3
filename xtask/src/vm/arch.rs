//! The guests' processor architectures. The host's is amd64.

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "amd64" | "x86-64" | "x86_64" => Ok(Self::Amd64),
            "arm64" | "aarch64" => Ok(Self::Arm64),
            _ => bail!("there is no architecture {name}; choose amd64 or arm64"),
        }
    }
}
