from alembic import op

revision = "2"
down_revision = "1"


def upgrade():
    op.execute("insert into plans (name, price) values ('basic', 5), ('team', 20)")
