"""Backups, compaction and the search for damage."""
