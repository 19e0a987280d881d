"""Stored records, tables and queries. All SQL lives here."""
