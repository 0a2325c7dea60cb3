//! Whether two builds of the object are the same.
//!
//! LLVM ends the BTF with the structures that are only pointed to, in the order of their
//! addresses in its own heap. So that section is compared by its size and its strings, and all
//! the rest byte for byte.

use std::ops::Range;

use object::{Object, ObjectSection};

pub fn are_equivalent(one: &[u8], other: &[u8]) -> bool {
    let one = normal_form(one);
    one.is_some() && one == normal_form(other)
}

/// The bytes before the BTF, its size, its strings in order, and the bytes after it.
type NormalForm<'a> = (&'a [u8], usize, Vec<&'a [u8]>, &'a [u8]);

fn normal_form(object: &[u8]) -> Option<NormalForm<'_>> {
    let range = btf_range(object)?;
    let btf = object.get(range.clone())?;
    let word = |at: usize| Some(u32::from_le_bytes(*btf.get(at..)?.first_chunk()?) as usize);
    let (header, strings) = (word(4)?, word(16)?);
    let mut strings: Vec<_> = btf
        .get(header + strings..)?
        .split(|&byte| byte == 0)
        .collect();
    strings.sort_unstable();
    Some((
        &object[..range.start],
        btf.len(),
        strings,
        &object[range.end..],
    ))
}

fn btf_range(object: &[u8]) -> Option<Range<usize>> {
    let elf = object::File::parse(object).ok()?;
    let (start, size) = elf.section_by_name(".BTF")?.file_range()?;
    Some(start as usize..(start + size) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: &[u8] = include_bytes!("../../../chaos-ebpf/object/pgchaos.bpf.o");

    fn changed(change: impl FnOnce(&mut [u8])) -> Vec<u8> {
        let mut object = OBJECT.to_vec();
        change(&mut object);
        object
    }

    #[test]
    fn only_the_order_of_the_type_names_may_differ() {
        let end = btf_range(OBJECT).unwrap().end;
        let starts: Vec<_> = (0..end - 1)
            .rev()
            .filter(|&at| OBJECT[at] == 0)
            .take(2)
            .collect();
        let swapped =
            changed(|object| object[starts[1] + 1..end].rotate_left(starts[0] - starts[1]));
        assert!(swapped != OBJECT && are_equivalent(OBJECT, &swapped));

        const AN_INSTRUCTION: usize = 0x100;
        assert!(!are_equivalent(
            OBJECT,
            &changed(|object| object[AN_INSTRUCTION] ^= 1)
        ));
        assert!(!are_equivalent(
            OBJECT,
            &changed(|object| object[end - 2] ^= 1)
        ));
    }
}
