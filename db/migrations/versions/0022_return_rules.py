"""A return rule that was applied to a stored episode, and the return that it had before."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("episode", sa.Column("return_rule", sa.String))
    op.add_column("episode", sa.Column("first_return", sa.Float))
