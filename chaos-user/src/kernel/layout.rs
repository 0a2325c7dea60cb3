//! Where this kernel keeps the fields that the programs read. Rust emits no CO-RE relocations,
//! so user space looks the offsets up and passes them in.

use anyhow::{Context, Result};
use btf_rs::{Btf, Type};
use chaos_ebpf::TaskLayout;

pub const BTF: &str = "/sys/kernel/btf/vmlinux";

pub struct Layouts(Btf);

impl Layouts {
    pub fn read() -> Result<Self> {
        let btf = Btf::from_file(BTF);
        Ok(Self(btf.with_context(|| {
            format!("cannot read the kernel's types from {BTF}")
        })?))
    }

    pub fn task(&self) -> Result<TaskLayout> {
        let offset = |field| self.offset("task_struct", field);
        Ok(TaskLayout {
            tgid: offset("tgid")?,
            real_parent: offset("real_parent")?,
            group_leader: offset("group_leader")?,
            comm: offset("comm")?,
        })
    }

    pub fn offset(&self, structure: &str, field: &str) -> Result<u32> {
        let candidates = self.0.resolve_types_by_name(structure)?;
        let bits = candidates
            .iter()
            .find_map(|candidate| self.bit_offset(candidate, field));
        Ok(bits.with_context(|| format!("this kernel's {structure} has no field {field}"))? / 8)
    }

    /// Looks inside anonymous members too.
    fn bit_offset(&self, container: &Type, field: &str) -> Option<u32> {
        let (Type::Struct(container) | Type::Union(container)) = container else {
            return None;
        };
        container.members.iter().find_map(|member| {
            match self.0.resolve_name(member).unwrap_or_default().as_str() {
                "" => Some(
                    member.bit_offset()
                        + self.bit_offset(&self.0.resolve_chained_type(member).ok()?, field)?,
                ),
                name => (name == field).then(|| member.bit_offset()),
            }
        })
    }
}
