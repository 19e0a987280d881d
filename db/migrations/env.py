"""Alembic runs this file. `db/schema.py` hands it a connection that is already in a transaction."""

from alembic import context

from rollbook.db.tables import Table

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Table.metadata, render_as_batch=True
)
context.run_migrations()
