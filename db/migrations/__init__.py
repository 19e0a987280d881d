"""Each migration moves stored data to where a later schema has it. `db/schema.py` adds the tables and columns."""
