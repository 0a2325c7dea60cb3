//! Loads and attaches uprobes as `BPF_TRACE_UPROBE_MULTI`, which Linux has had since 6.6.
//!
//! aya attaches through perf events. The kernel takes those off one at a time, some 70 ms each, under
//! a lock for which every attach on the host then waits. aya has these links from 0.15, which needs Rust 1.98.

use std::collections::HashMap;
use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use aya_obj::generated::bpf_attach_type::BPF_TRACE_UPROBE_MULTI;
use aya_obj::generated::bpf_cmd::{
    self, BPF_BTF_GET_FD_BY_ID, BPF_LINK_CREATE, BPF_OBJ_GET_INFO_BY_FD, BPF_PROG_LOAD,
};
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use aya_obj::generated::{BPF_F_UPROBE_MULTI_RETURN, bpf_attr, bpf_prog_info};
use aya_obj::{Object, ProgramSection};

use super::bpf_syscall::{address, bpf};
use super::requirements::{kernel_release, version_of};

const FIRST_KERNEL: (u32, u32) = (6, 6);

pub fn is_supported() -> bool {
    version_of(&kernel_release()) >= FIRST_KERNEL
}

/// Loads programs that use the maps and the BTF which aya has loaded from the same object.
pub struct Loader {
    maps: HashMap<String, OwnedFd>,
    btf_id: u32,
    relocated: OnceLock<Option<Object>>,
}

pub struct Program {
    fd: OwnedFd,
    is_for_return: bool,
}

impl Loader {
    pub fn new(maps: HashMap<String, OwnedFd>, btf_id: u32) -> Self {
        Self {
            maps,
            btf_id,
            relocated: OnceLock::new(),
        }
    }

    pub fn load(&self, name: &str) -> Result<Program> {
        let object = self.relocated.get_or_init(|| self.relocate());
        let object = object.as_ref().context("cannot relocate the object")?;
        let program = object.programs.get(name).context("no such program")?;
        let is_for_return = match program.section {
            ProgramSection::UProbe { .. } => false,
            ProgramSection::URetProbe { .. } => true,
            _ => bail!("it is no uprobe"),
        };
        let code = &object.functions[&program.function_key()];
        let (functions, lines) = (
            code.func_info.func_info_bytes(),
            code.line_info.line_info_bytes(),
        );
        // SAFETY: it stores no address.
        let btf = unsafe {
            open(BPF_BTF_GET_FD_BY_ID, |it| {
                it.__bindgen_anon_6.__bindgen_anon_1.btf_id = self.btf_id
            })
        }?;
        let fill = |attributes: &mut bpf_attr| {
            // SAFETY: every field of the union is made of integers.
            let it = unsafe { &mut attributes.__bindgen_anon_3 };
            let kept = name.bytes().take(it.prog_name.len() - 1);
            (it.prog_name.iter_mut().zip(kept)).for_each(|(place, byte)| *place = byte as _);
            it.prog_type = BPF_PROG_TYPE_KPROBE as u32;
            it.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
            it.license = address(program.license.as_ptr());
            it.insns = address(code.instructions.as_ptr());
            it.insn_cnt = code.instructions.len() as u32;
            it.prog_btf_fd = btf.as_raw_fd().cast_unsigned();
            it.func_info = address(functions.as_ptr());
            it.func_info_cnt = code.func_info.len() as u32;
            it.func_info_rec_size = code.func_info_rec_size as u32;
            it.line_info = address(lines.as_ptr());
            it.line_info_cnt = code.line_info.len() as u32;
            it.line_info_rec_size = code.line_info_rec_size as u32;
        };
        // SAFETY: each address is of as many records as its count says, and they outlive the call.
        let fd = unsafe { open(BPF_PROG_LOAD, fill) }?;
        Ok(Program { fd, is_for_return })
    }

    fn relocate(&self) -> Option<Object> {
        let mut object = Object::parse(chaos_ebpf::OBJECT).ok()?;
        let sections = object.functions.keys().map(|it| it.0).collect();
        let declared = std::mem::take(&mut object.maps);
        let maps = (declared.iter())
            .filter_map(|(name, map)| Some((name.as_str(), self.maps.get(name)?.as_raw_fd(), map)));
        object.relocate_maps(maps, &sections).ok()?;
        object.relocate_calls(&sections).ok()?;
        Some(object)
    }
}

impl Program {
    pub fn verified_instruction_count(&self) -> Option<u32> {
        // SAFETY: every field is an integer.
        let mut info: bpf_prog_info = unsafe { std::mem::zeroed() };
        let fill = |it: &mut bpf_attr| {
            it.info.bpf_fd = self.fd.as_raw_fd().cast_unsigned();
            it.info.info_len = size_of::<bpf_prog_info>() as u32;
            it.info.info = address(&raw mut info);
        };
        // SAFETY: the kernel writes no more than that length.
        unsafe { bpf(BPF_OBJ_GET_INFO_BY_FD, fill) }.ok()?;
        Some(info.verified_insns)
    }

    /// Has it run in every process that reaches `offset` of the file, until the link is closed.
    pub fn attach(&self, file: &Path, offset: u64) -> Result<OwnedFd> {
        let path = CString::new(file.as_os_str().as_bytes())?;
        let fill = |attributes: &mut bpf_attr| {
            // SAFETY: every field of the unions is made of integers.
            let link = unsafe { &mut attributes.link_create };
            link.__bindgen_anon_1.prog_fd = self.fd.as_raw_fd().cast_unsigned();
            link.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
            // SAFETY: as above.
            let it = unsafe { &mut link.__bindgen_anon_3.uprobe_multi };
            (it.path, it.offsets, it.cnt) = (address(path.as_ptr()), address(&offset), 1);
            it.flags = u32::from(self.is_for_return) * BPF_F_UPROBE_MULTI_RETURN;
        };
        // SAFETY: the path and the one offset outlive the call.
        let link = unsafe { open(BPF_LINK_CREATE, fill) };
        link.with_context(|| format!("cannot attach a uprobe to {}", file.display()))
    }
}

/// # Safety
///
/// As for [`bpf`], and the command must be one that gives a new descriptor.
unsafe fn open(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> std::io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, fill)?)) }
}
