//! The programs that the examples explore with no file.

use crate::drivers::{Part, node_modules, python};
use crate::queues;

pub const FOLDER: &str = "examples/programs";

/// What the tests run. The programs of one part share an environment, so their pins must agree.
pub const TESTED: &[Part] = &[("PGCHAOS_TEST_PROGRAMS_PYTHON", || {
    python(&[
        "examples/programs/django/requirements.txt",
        "examples/programs/langgraph/requirements.txt",
        "examples/programs/celery/requirements.txt",
    ])
})];

/// What only the benchmark runs.
pub const OTHERS: &[Part] = &[
    ("PGCHAOS_TEST_MIGRATIONS_PYTHON", || {
        python(&[
            "examples/programs/alembic/requirements.txt",
            "examples/programs/yoyo/requirements.txt",
        ])
    }),
    queues::NODE,
    ("PGCHAOS_TEST_KNEX", || {
        node_modules("examples/programs/knex")
    }),
    ("PGCHAOS_TEST_NODE_PG_MIGRATE", || {
        node_modules("examples/programs/node-pg-migrate")
    }),
    ("PGCHAOS_TEST_SEQUELIZE", || {
        node_modules("examples/programs/sequelize")
    }),
    ("PGCHAOS_TEST_DBMATE", || {
        node_modules("examples/programs/dbmate")
    }),
];
