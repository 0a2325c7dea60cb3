//! The kernel's tables have fixed sizes, and a target that does not fit them is refused.

use crate::experiment::Refusal;

pub fn require_room(count: usize, what: &str, room: u32) -> Result<(), Refusal> {
    if count <= room as usize {
        return Ok(());
    }
    Err(Refusal(format!(
        "the target has {count} {what}, and the limit is {room}. Aim at a part of it."
    )))
}

#[test]
fn a_table_may_be_full_and_no_more() {
    assert!(require_room(8, "processes", 8).is_ok());
    let refusal = require_room(9, "processes", 8).unwrap_err();
    assert!(refusal.0.contains("9 processes, and the limit is 8"));
}
