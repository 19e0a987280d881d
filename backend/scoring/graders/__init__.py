"""Graders, which score an answer against its task. Start at `base.py`."""
