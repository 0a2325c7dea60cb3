//! The programs of the public reports that the examples reproduce.

use crate::drivers::{Part, node_modules, python};

pub const FOLDER: &str = "examples/failovers";

pub const PARTS: &[Part] = &[
    ("PGCHAOS_TEST_FAILOVERS_PYTHON", || {
        python(&["examples/failovers/requirements.txt"])
    }),
    ("PGCHAOS_TEST_FAILOVERS_FIXED_PYTHON", || {
        python(&["examples/failovers/sqlalchemy-13241/requirements-fixed.txt"])
    }),
    ("PGCHAOS_TEST_FAILOVERS_NODE_MODULES", || {
        node_modules(FOLDER)
    }),
];
