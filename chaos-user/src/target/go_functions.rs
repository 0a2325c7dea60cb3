//! Finds functions in a Go program, stripped or not, by the table that its runtime keeps for
//! walking stacks. Its layout is in Go's src/runtime/symtab.go.
//!
//! The table's section has another name or none in a position-independent program, and with
//! external linking Go's code does not start where `.text` does. So all is taken from the
//! runtime's `moduledata`, which has kept its first fields since Go 1.16.

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use object::elf::{R_AARCH64_RELATIVE, R_X86_64_RELATIVE};
use object::read::elf::{Rela, SectionHeader};
use object::{Architecture, Object, ObjectSection};

use super::symbols::Elf;

/// The table's first word from Go 1.18 and from 1.20. From 1.18 both processors pass arguments in
/// registers.
const KNOWN_MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// The words of `moduledata`. A slice takes three: its address, its length and its capacity.
const HEADER: usize = 0;
const NAMES: usize = 1;
const PC_TABLES: usize = 10;
const FUNCTIONS: usize = 13;
const INDEX: usize = 16;
const FIRST_PC: usize = 20;
const TEXT: usize = 22;
type Module = [u64; TEXT + 1];

/// The bytes of a `_func` at which it has the offsets of its name, and of its table of stack sizes.
const NAME_OFFSET: usize = 4;
const STACK_TABLE_OFFSET: usize = 16;

const UNKNOWN: &str =
    "its table of functions is not that of Go 1.18 or any later that pgchaos knows";

/// As offsets in the file.
pub struct GoFunction {
    pub entry: u64,
    pub returns: Vec<u64>,
}

pub struct GoFunctions<'elf, 'file> {
    elf: &'elf Elf<'file>,
    text: u64,
    names: &'file [u8],
    pc_tables: &'file [u8],
    functions: &'file [u8],
    /// For each function, the offset of its code and that of its `_func`.
    index: &'file [[u8; 8]],
    /// The return instruction. Every instruction's length is a multiple of this one's.
    ret: &'static [u8],
}

impl<'elf, 'file> GoFunctions<'elf, 'file> {
    /// `None` unless it is a Go program.
    pub fn of(elf: &'elf Elf<'file>) -> Result<Option<Self>> {
        if elf.parsed.section_by_name(".go.buildinfo").is_none() {
            return Ok(None);
        }
        let ret: &[u8] = match elf.parsed.architecture() {
            Architecture::X86_64 if cfg!(target_arch = "x86_64") => &[0xc3],
            Architecture::Aarch64 if cfg!(target_arch = "aarch64") => &[0xc0, 0x03, 0x5f, 0xd6],
            _ => bail!("for another processor"),
        };
        Self::read(elf, ret).context(UNKNOWN).map(Some)
    }

    pub fn has_package(&self, path: &str) -> bool {
        memmem::find(self.names, format!("\0{path}.").as_bytes()).is_some()
    }

    pub fn find(&self, name: &str) -> Result<GoFunction> {
        let terminated = format!("\0{name}\0");
        let starts = memmem::find_iter(self.names, &terminated).map(|at| at as u32 + 1);
        let starts = Vec::from_iter(starts);
        let found = self.index.iter().find_map(|entry| {
            let function = self.functions.get(word(entry, 4)? as usize..)?;
            let is_named = starts.contains(&word(function, NAME_OFFSET)?);
            is_named.then_some((word(entry, 0)?, word(function, STACK_TABLE_OFFSET)?))
        });
        let (code, stack_table) =
            found.with_context(|| format!("{name} is inlined in it, or has another name"))?;
        let entry = self.text.wrapping_add(code.into());
        let returns = self.returns(entry, stack_table).unwrap_or_default();
        // A probe that is not at the start of an instruction would break it.
        ensure!(
            !returns.is_empty(),
            "the code of {name} is not as its table says"
        );
        let entry = self.elf.offset_of(entry).context(UNKNOWN)?;
        Ok(GoFunction { entry, returns })
    }

    fn read(elf: &'elf Elf<'file>, ret: &'static [u8]) -> Option<Self> {
        // The first is Go 1.26's.
        let module = [".go.module", ".noptrdata"]
            .into_iter()
            .find_map(|section| {
                let words = relocated(elf, section)?;
                let mut candidates = words.array_windows().copied();
                candidates.find(|module| is_module(elf, module))
            })?;
        let slice =
            |at: usize, each: u64| elf.bytes_at(module[at], module[at + 1].checked_mul(each)?);
        // The last entry is only the end of the code.
        let (_, index) = slice(INDEX, 8)?.as_chunks().0.split_last()?;
        let first = module[TEXT].wrapping_add(word(index.first()?, 0)?.into());
        (first == module[FIRST_PC]).then_some(Self {
            elf,
            text: module[TEXT],
            names: slice(NAMES, 1)?,
            pc_tables: slice(PC_TABLES, 1)?,
            functions: slice(FUNCTIONS, 1)?,
            index,
            ret,
        })
    }

    /// A function has no frame at its start, at each return, and in the code at its end that grows
    /// the stack. So the compiler's own table tells where its returns are, with no disassembler.
    fn returns(&self, entry: u64, stack_table: u32) -> Option<Vec<u64>> {
        let table = self.pc_tables.get(stack_table as usize..)?;
        let ranges = frame_sizes(table, self.ret.len() as u64)?;
        let mut returns = Vec::new();
        for (index, &(start, size)) in ranges.iter().enumerate().skip(1) {
            let address = entry.wrapping_add(start);
            if size == 0 && self.elf.bytes_at(address, self.ret.len() as u64)? == self.ret {
                returns.push(self.elf.offset_of(address)?);
            } else if size == 0 && index + 1 != ranges.len() {
                return None;
            }
        }
        Some(returns)
    }
}

fn is_module(elf: &Elf, module: &Module) -> bool {
    // The names follow the table's header, which is short.
    (1..=256).contains(&module[NAMES].wrapping_sub(module[HEADER]))
        && module[NAMES + 1] == module[NAMES + 2]
        && (elf.bytes_at(module[HEADER], 4).and_then(|it| word(it, 0)))
            .is_some_and(|magic| KNOWN_MAGICS.contains(&magic))
}

/// A section's words, as they would be if the file were loaded at its own addresses.
fn relocated(elf: &Elf, name: &str) -> Option<Vec<u64>> {
    let (file, endian) = (&elf.parsed, elf.parsed.endian());
    let section = file.section_by_name(name)?;
    let words = section.data().ok()?.as_chunks().0.iter();
    let mut words = Vec::from_iter(words.copied().map(u64::from_le_bytes));
    let start = section.address();
    for table in file.elf_section_table().iter() {
        let relocations = table.rela(endian, file.data()).ok()?;
        for relocation in relocations.map_or(&[][..], |it| it.0) {
            let index = relocation.r_offset(endian).wrapping_sub(start) / 8;
            if let Some(word) = words.get_mut(index as usize)
                && matches!(
                    relocation.r_type(endian, false),
                    R_X86_64_RELATIVE | R_AARCH64_RELATIVE
                )
            {
                *word = relocation.r_addend(endian).cast_unsigned();
            }
        }
    }
    Some(words)
}

/// Where in a function each range of its code starts, and the size of its frame there. The table
/// has a change of the size and a length for each, and a change of 0 ends it.
fn frame_sizes(mut table: &[u8], quantum: u64) -> Option<Vec<(u64, i64)>> {
    let (mut ranges, mut start, mut size) = (Vec::new(), 0_u64, -1_i64);
    loop {
        let zigzag = i64::from(varint(&mut table)?);
        if zigzag == 0 {
            return Some(ranges);
        }
        size = size.checked_add(-(zigzag & 1) ^ zigzag >> 1)?;
        ranges.push((start, size));
        start = start.checked_add(u64::from(varint(&mut table)?) * quantum)?;
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[test]
fn a_table_of_frame_sizes_is_read_whole_or_not_at_all() {
    // No frame for 5 instructions, 200 bytes for 300, and none for 1.
    let table = [2, 5, 0x90, 3, 0xac, 2, 0x8f, 3, 1, 0];
    assert_eq!(
        frame_sizes(&table, 4),
        Some(vec![(0, 0), (20, 200), (1220, 0)])
    );
    assert!((0..table.len()).all(|cut| frame_sizes(&table[..cut], 4).is_none()));
    assert_eq!(frame_sizes(&[0xff; 9], 1), None);
}
