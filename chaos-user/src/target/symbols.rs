//! Finds functions in the programs and libraries that a process has mapped.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::elf::FileHeader64;
use object::read::elf::{ElfFile64, Sym, SymbolTable};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSegment, ReadCache, ReadRef};
use procfs::process::{MMPermissions, MMapPath};

/// A file's device and inode.
pub type FileId = (u64, u64);

pub fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// By paths that reach them in a container too, and after they have been deleted.
pub fn mapped_code(pid: u32) -> BTreeMap<FileId, PathBuf> {
    let maps = procfs::process::Process::new(pid as i32).and_then(|process| process.maps());
    let code = maps.into_iter().flatten().filter(|map| {
        map.perms.contains(MMPermissions::EXECUTE) && matches!(map.pathname, MMapPath::Path(_))
    });
    let files = code.filter_map(|map| {
        let (start, end) = map.address;
        let path = PathBuf::from(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
        Some((file_id(&path)?, path))
    });
    files.collect()
}

/// Where in the file those of `names` start that it defines, exported or not.
pub fn function_offsets<'a>(path: &Path, names: &[&'a str]) -> BTreeMap<&'a str, u64> {
    let file = File::open(path).ok();
    let offsets = file.and_then(|file| Elf::with(&file, |elf| elf.function_offsets(names)));
    offsets.unwrap_or_default()
}

type Reader<'file> = &'file ReadCache<&'file File>;
type Symbols<'table, 'file> = &'table SymbolTable<'file, FileHeader64<Endianness>, Reader<'file>>;

/// A 64-bit ELF file, of which only the parts that are asked for are read.
pub struct Elf<'file> {
    pub(super) parsed: ElfFile64<'file, Endianness, Reader<'file>>,
}

impl<'file> Elf<'file> {
    /// `None` for a file of another kind, or for another processor. An emulator may have mapped
    /// such a file as code, and would take this processor's breakpoint for the file's own bytes.
    pub fn with<T>(file: &File, read: impl FnOnce(&Elf) -> T) -> Option<T> {
        let cache = ReadCache::new(file);
        let parsed = ElfFile64::parse(&cache).ok()?;
        let is_native = match parsed.architecture() {
            Architecture::X86_64 => cfg!(target_arch = "x86_64"),
            Architecture::Aarch64 => cfg!(target_arch = "aarch64"),
            _ => false,
        };
        is_native.then(|| read(&Elf { parsed }))
    }

    /// Node has several hundred thousand symbols, and the run's loop waits for this. So each name is
    /// looked for among the strings, and no symbol's own name is read.
    pub fn function_offsets<'a>(&self, names: &[&'a str]) -> BTreeMap<&'a str, u64> {
        let mut offsets = BTreeMap::new();
        for table in [
            self.parsed.elf_dynamic_symbol_table(),
            self.parsed.elf_symbol_table(),
        ] {
            let (strings, mut wanted) = (self.strings_of(table), BTreeMap::new());
            for &name in names {
                let terminated = [name.as_bytes(), b"\0"].concat();
                wanted.extend(memmem::find_iter(strings, &terminated).map(|at| (at as u32, name)));
            }
            offsets.extend(self.functions_named(table, &wanted));
            if !offsets.is_empty() {
                break;
            }
        }
        offsets
    }

    /// Where the functions start whose names hold `fragment`, and are accepted. Each is given once,
    /// though the linker gives functions of the same code one address.
    pub fn functions_where(&self, fragment: &str, accept: impl Fn(&str) -> bool) -> BTreeSet<u64> {
        let table = self.parsed.elf_symbol_table();
        let strings = self.strings_of(table);
        let wanted = memmem::find_iter(strings, fragment).filter_map(|within| {
            let start = memchr::memrchr(0, &strings[..within])? + 1;
            let name = CStr::from_bytes_until_nul(&strings[start..]).ok()?;
            accept(name.to_str().ok()?).then_some((start as u32, ()))
        });
        let found = self.functions_named(table, &wanted.collect());
        found.into_iter().map(|((), offset)| offset).collect()
    }

    pub fn has_symbols(&self) -> bool {
        !self.parsed.elf_symbol_table().is_empty()
    }

    pub fn section_has(&self, section: &str, text: &str) -> bool {
        let bytes = self.parsed.section_by_name(section).map(|it| it.data());
        matches!(bytes, Some(Ok(bytes)) if memmem::find(bytes, text.as_bytes()).is_some())
    }

    pub(super) fn offset_of(&self, address: u64) -> Option<u64> {
        self.parsed.segments().find_map(|segment| {
            let (offset, size) = segment.file_range();
            let into = address.checked_sub(segment.address())?;
            (into < size).then_some(offset.checked_add(into)?)
        })
    }

    pub(super) fn bytes_at(&self, address: u64, len: u64) -> Option<&'file [u8]> {
        let offset = self.offset_of(address)?;
        self.parsed.data().read_bytes_at(offset, len).ok()
    }

    fn strings_of(&self, table: Symbols<'_, 'file>) -> &'file [u8] {
        let section = self.parsed.section_by_index(table.string_section());
        section.and_then(|it| it.data()).unwrap_or_default()
    }

    /// `wanted` is by the place of a name among the strings.
    fn functions_named<T: Copy>(
        &self,
        table: Symbols<'_, 'file>,
        wanted: &BTreeMap<u32, T>,
    ) -> Vec<(T, u64)> {
        let endian = self.parsed.endian();
        let symbols = table.symbols().iter().take_while(|_| !wanted.is_empty());
        let found = symbols.filter_map(|symbol| {
            let &label = wanted.get(&symbol.st_name(endian))?;
            let offset = self.offset_of(symbol.st_value(endian))?;
            (!symbol.is_undefined(endian)).then_some((label, offset))
        });
        found.collect()
    }
}

#[test]
fn a_file_for_another_processor_has_no_place_for_a_probe() {
    use object::elf::{EM_AARCH64, EM_X86_64};
    const MACHINE: usize = 18;
    let has_getpid = |path: &Path| !function_offsets(path, &["getpid"]).is_empty();
    let maps = procfs::process::Process::myself().unwrap().maps().unwrap();
    let libc = maps.into_iter().find_map(|map| match map.pathname {
        MMapPath::Path(path) => has_getpid(&path).then_some(path),
        _ => None,
    });
    let mut bytes = std::fs::read(libc.unwrap()).unwrap();
    let copy = tempfile::NamedTempFile::new().unwrap();
    for (machine, name) in [(EM_X86_64, "x86_64"), (EM_AARCH64, "aarch64")] {
        bytes[MACHINE..][..2].copy_from_slice(&machine.to_le_bytes());
        std::fs::write(&copy, &bytes).unwrap();
        assert_eq!(has_getpid(copy.path()), name == std::env::consts::ARCH);
    }
}
