"""What has been imported, so that it is not imported twice."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "imported",
        sa.Column("fingerprint", sa.LargeBinary, primary_key=True),
        sa.Column("run", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
