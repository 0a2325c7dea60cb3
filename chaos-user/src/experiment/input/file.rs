//! From a path to text, however the editor saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The error is a cause that reads on from the file's name.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String, String> {
    if path.is_dir() {
        return Err("is a folder, not a file".into());
    }
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("is larger than the limit of {limit_mib} MiB"));
    }
    let text = decode(bytes)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    const BINARY: &str = "is a binary file, not text";
    let text = match bytes[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err("is in UTF-32; save it as UTF-8".into());
        }
        [0xff, 0xfe, ..] | [1..0x7f, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x7f, 0, _, ..] => utf16(&bytes, u16::from_be_bytes),
        _ if bytes.contains(&0) => None,
        _ => Some(String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            format!("has bytes on line {line} that are not UTF-8; save it as UTF-8 text")
        })?),
    };
    text.filter(|text| !text.contains('\0'))
        .ok_or_else(|| BINARY.into())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    let units = pairs.iter().copied().map(unit);
    char::decode_utf16(units).collect::<Result<_, _>>().ok()
}
