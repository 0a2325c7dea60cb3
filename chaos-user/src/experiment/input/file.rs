//! From a path to text, however the editor saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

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
    Ok(decode(&bytes)?.trim_start_matches('\u{feff}').to_owned())
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let encoding = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err("is in UTF-32; save it as UTF-8".into());
        }
        // With no byte order mark, UTF-16 shows by the zeros beside its first ASCII characters.
        [1..0x7f, 0, _, 0, ..] => UTF_16LE,
        [0, 1..0x7f, 0, _, ..] => UTF_16BE,
        _ => Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding),
    };
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) if !text.contains('\0') => Ok(text.into_owned()),
        None if encoding == UTF_8 && !bytes.contains(&0) => {
            let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
            let line = valid.split(|&byte| byte == b'\n').count();
            Err(format!(
                "has bytes on line {line} that are not UTF-8; save it as UTF-8 text"
            ))
        }
        _ => Err("is a binary file, not text".into()),
    }
}
