"""Says which lines of a profile a hand-written server needs, where its schema leaves its step open."""

from rollbook.db.records import EnvSpec

WRAP_LINE = 'wrap = false  # Or "action", if the body is {"action": {...}}.'
FIELDS_LINE = (
    'fields = { label = ["spam", "work"], "reason?" = "string" }  # Choices or a type. ? is optional.'
)
OTHER_LINES = (
    '# step = { path = "/step", body = ["task_id"] }  # If it has another path, or must repeat the task.',
    '# session_key = "session_id"  # If each step must name its game.',
)


def missing_lines(spec: EnvSpec, *, for_a_model: bool) -> list[str]:
    """A script knows the action's fields by itself, and a model may be told them in its instructions."""
    if spec.dialect is None or spec.dialect.protocol != "http":
        return []
    lines = [WRAP_LINE] if spec.dialect.wrap is None else []
    is_told = spec.action_schema or spec.tools or (spec.instructions and not lines)
    if not is_told and (for_a_model or lines):
        lines.append(FIELDS_LINE)
    return lines


def with_other_lines(lines: list[str]) -> list[str]:
    return [*lines, *(OTHER_LINES if WRAP_LINE in lines else ())]


def ask_for_lines(lines: list[str]) -> str:
    table = "\n".join(["[dialect]", *with_other_lines(lines)])
    return (
        "The server does not publish what its step takes, and it would score a wrong guess. "
        f"Put these lines in a profile, and correct them:\n{table}"
    )
