"""How much one run, or one pass of a judge, may be asked for."""

MAX_EPISODES = 100_000_000
MAX_STEPS = 1_000_000
MAX_CONCURRENCY = 256
DEFAULT_MAX_STEPS = 100
DEFAULT_MAX_WAIT = 600
"""Seconds for which a job waits out an outage."""
LONGEST_MAX_WAIT = 7 * 86_400
MAX_RUBRIC_LENGTH = 50_000
MAX_NAME_LENGTH = 200
MAX_NOTE_LENGTH = 20_000
DEFAULT_TOOL_TIMEOUT = 60.0
