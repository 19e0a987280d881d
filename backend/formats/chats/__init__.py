"""Formats whose record is one conversation, or one pair."""
