//! The programs that the examples explore with no file.

use std::path::PathBuf;

use anyhow::Result;

use crate::drivers::{Part, node_modules, python, python_with_source};
use crate::queues;

pub const FOLDER: &str = "examples/programs";
pub const SHOPS: &str = "examples/shops";

/// What the tests run. The programs of one part share an environment, so their pins must agree.
pub const TESTED: &[Part] = &[("PGCHAOS_TEST_PROGRAMS_PYTHON", || {
    python(&[
        "examples/programs/django/requirements.txt",
        "examples/programs/langgraph/requirements.txt",
        "examples/programs/celery/requirements.txt",
        "examples/shops/django/requirements.txt",
        "examples/shops/fastapi/requirements.txt",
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
    ("PGCHAOS_TEST_TYPEORM", || {
        node_modules("examples/programs/typeorm")
    }),
    ("PGCHAOS_TEST_DRIZZLE", || {
        node_modules("examples/programs/drizzle")
    }),
    ("PGCHAOS_TEST_KINTO", || own_python("kinto")),
    ("PGCHAOS_TEST_IHATEMONEY", || own_python("ihatemoney")),
    ("PGCHAOS_TEST_HUEY", || own_python("huey")),
    ("PGCHAOS_TEST_DJANGO_Q2", || own_python("django-q2")),
    ("PGCHAOS_TEST_OPENAI_AGENTS", || own_python("openai-agents")),
    ("PGCHAOS_TEST_AIOSQL", || {
        python_with_source("examples/programs/aiosql")
    }),
    ("PGCHAOS_TEST_DATASET", || {
        python_with_source("examples/programs/dataset")
    }),
    ("PGCHAOS_TEST_POSTGRES_TQ", || {
        python_with_source("examples/programs/postgres-tq")
    }),
];

fn own_python(program: &str) -> Result<PathBuf> {
    python(&[&format!("{FOLDER}/{program}/requirements.txt")])
}
