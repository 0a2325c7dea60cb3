//! Finds functions in the programs and libraries that a process has mapped.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::read::elf::{ElfFile64, Sym};
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};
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
    let file = File::open(path).ok().map(ReadCache::new);
    file.and_then(|it| search(&it, names)).unwrap_or_default()
}

/// Node has several hundred thousand symbols, and the run's loop waits for this. So each name is
/// looked for among the strings, and no symbol's own name is read.
fn search<'a>(file: &ReadCache<File>, names: &[&'a str]) -> Option<BTreeMap<&'a str, u64>> {
    let elf = ElfFile64::<Endianness, _>::parse(file).ok()?;
    let endian = elf.endian();
    let in_file = |address: u64| {
        elf.segments().find_map(|segment| {
            let (offset, size) = segment.file_range();
            let into = address.checked_sub(segment.address())?;
            (into < size).then_some(offset + into)
        })
    };
    let mut offsets = BTreeMap::new();
    for table in [elf.elf_dynamic_symbol_table(), elf.elf_symbol_table()] {
        let section = elf.section_by_index(table.string_section());
        let Ok(strings) = section.and_then(|section| section.data()) else {
            continue;
        };
        let mut wanted = BTreeMap::new();
        for &name in names {
            let terminated = [name.as_bytes(), b"\0"].concat();
            wanted.extend(memmem::find_iter(strings, &terminated).map(|at| (at as u32, name)));
        }
        for symbol in table.symbols().iter().take_while(|_| !wanted.is_empty()) {
            if let Some(&name) = wanted.get(&symbol.st_name(endian))
                && !symbol.is_undefined(endian)
            {
                offsets.extend(in_file(symbol.st_value(endian)).map(|offset| (name, offset)));
            }
        }
        if !offsets.is_empty() {
            break;
        }
    }
    Some(offsets)
}
