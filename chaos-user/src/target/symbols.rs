//! Finds functions in the programs and libraries that a process has mapped.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};
use procfs::process::{MMPermissions, MMapPath};

/// A file's device and inode.
pub type FileId = (u64, u64);

pub fn file_id(path: &Path) -> Option<FileId> {
    path.metadata()
        .ok()
        .map(|metadata| (metadata.dev(), metadata.ino()))
}

/// By paths that reach them in a container too, and after they have been deleted.
pub fn mapped_code(pid: u32) -> BTreeMap<FileId, PathBuf> {
    let maps = procfs::process::Process::new(pid as i32).and_then(|process| process.maps());
    let code = maps.into_iter().flatten().filter(|map| {
        map.perms.contains(MMPermissions::EXECUTE) && matches!(map.pathname, MMapPath::Path(_))
    });
    let paths = code.map(|map| {
        PathBuf::from(format!(
            "/proc/{pid}/map_files/{:x}-{:x}",
            map.address.0, map.address.1
        ))
    });
    paths
        .filter_map(|path| Some((file_id(&path)?, path)))
        .collect()
}

/// Where in the file those of `names` start that it defines, exported or not.
pub fn function_offsets<'a>(path: &Path, names: &[&'a str]) -> BTreeMap<&'a str, u64> {
    let Ok(cache) = File::open(path).map(ReadCache::new) else {
        return BTreeMap::new();
    };
    let Ok(elf) = object::File::parse(&cache) else {
        return BTreeMap::new();
    };
    let in_file = |address: u64| {
        elf.segments().find_map(|segment| {
            let ((offset, size), into) = (
                segment.file_range(),
                address.checked_sub(segment.address())?,
            );
            (into < size).then_some(offset + into)
        })
    };
    let defined = elf
        .dynamic_symbols()
        .chain(elf.symbols())
        .filter(|symbol| symbol.is_definition());
    defined
        .filter_map(|symbol| {
            let name = symbol.name().ok()?;
            Some((
                *names.iter().find(|&&wanted| wanted == name)?,
                in_file(symbol.address())?,
            ))
        })
        .collect()
}
