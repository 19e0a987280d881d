"""Formats that are written for a trainer, and never read."""
