"""Lets a saved model have several datasets: its own, and those of the models that it was trained on from."""

from rollbook.db.connection import Connection
from rollbook.db.tables import Table


def upgrade(connection: Connection) -> None:
    rows = connection.rows("SELECT model, dataset FROM lineage")
    connection.run("DROP TABLE lineage")
    Table.metadata.tables["lineage"].create(connection)
    for model, dataset in rows:
        connection.run("INSERT INTO lineage (model, dataset) VALUES (?, ?)", model, dataset)
