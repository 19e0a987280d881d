"""Storing, finding, judging and deleting episodes."""
