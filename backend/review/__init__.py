"""Replaying and judging stored episodes."""
