//! The daemon's death, where `throttle` and `memory` can be among its faults.

use pgchaos_tests::*;

#[test]
fn a_killed_daemon_leaves_nothing_limited() {
    host::require_guest();
    let mut faults = EveryFault::arm();
    faults.kill_daemon();
    none_left("faults", || faults.leftovers());
    faults.assert_all_is_well();
}
