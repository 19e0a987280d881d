"""Runs submitted programs. Start at `runner.py`."""
