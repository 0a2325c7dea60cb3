from alembic import op

revision = "3"
down_revision = "2"


def upgrade():
    op.execute("update plans set price = price * 100")
