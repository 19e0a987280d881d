"""What the code review says about itself, and the check that an action fits it."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rollbook.backend.core.environment import Refused
from rollbook.db.errors import describe
from rollbook.db.records import EnvSpec, Json

Operation = Literal["submit_findings", "request_hint", "submit_patch", "finalize"]
Category = Literal["bug", "security", "performance", "maintainability"]
CATEGORIES: tuple[str, ...] = get_args(Category)
TASKS = ("easy", "medium", "hard")
MAX_STEPS = 6
MAX_FINDINGS = 200
MAX_TEXT = 2_000
MAX_CODE = 20_000

OPERATION_OF = {"findings": "submit_findings", "patched_code": "submit_patch"}
"""Each field goes only with its operation."""

FINDINGS_WORTH = 0.6
PATCH_WORTH = 0.4
FALSE_COST = 0.2
PATCH_COST = 0.1
HINT_COST = 0.05


class Finding(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    line: int = Field(ge=1, le=MAX_CODE)
    category: Category
    rationale: str = Field(max_length=MAX_TEXT)
    title: str | None = Field(default=None, max_length=MAX_TEXT)
    severity: str | None = Field(default=None, max_length=MAX_TEXT)
    recommendation: str | None = Field(default=None, max_length=MAX_TEXT)


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid")

    operation: Operation
    findings: list[Finding] | None = Field(default=None, max_length=MAX_FINDINGS)
    patched_code: str | None = Field(default=None, max_length=MAX_CODE)
    metadata: Json | None = None


def read_action(fields: Json) -> Action:
    try:
        action = Action.model_validate(fields)
    except ValidationError as error:
        raise Refused(f"The action does not fit the schema ({describe(error)[:600]}).") from None
    for field, operation in OPERATION_OF.items():
        if getattr(action, field) and action.operation != operation:
            raise Refused(f"'{field}' goes only with {operation}. Send it as a step of its own.")
    return action


_TEXT = {"type": "string"}
_NUMBER = {"type": "number"}
_OBJECTS = {"type": "array", "items": {"type": "object"}}
_FINDING = {
    "type": "object",
    "properties": {
        "line": {"type": "integer", "minimum": 1},
        "category": {"enum": list(CATEGORIES)},
        "rationale": _TEXT,
        "title": _TEXT,
        "severity": _TEXT,
        "recommendation": _TEXT,
    },
    "required": ["line", "category", "rationale"],
}

SPEC = EnvSpec(
    name="code-review",
    version="1",
    description="Find and fix the faults in a Python snippet. Patches really run, against hidden tests.",
    instructions=(
        f"Review the Python code. It may have several faults, or none. You have {MAX_STEPS} steps, each one operation:\n"
        "- submit_findings, with findings: for each fault its line, its category, and as rationale a sentence "
        f"on what is wrong and what follows from it. A false finding costs {FALSE_COST}. Never repeat one.\n"
        "- submit_patch, with patched_code: the whole file with the faults fixed and the names kept. Hidden tests "
        f"run on it. A patch that fixes nothing new costs {PATCH_COST}.\n"
        f"- request_hint costs {HINT_COST}.\n"
        "- finalize ends the review.\n"
        f"Findings earn up to {FINDINGS_WORTH} and the patch up to {PATCH_WORTH}. "
        "Code with no fault earns 1 if you finalize with no finding and no patch."
    ),
    action_schema={
        "type": "object",
        "properties": {
            "operation": {"type": "string", "enum": list(get_args(Operation))},
            "findings": {"type": "array", "items": _FINDING},
            "patched_code": {"type": "string", "contentMediaType": "text/x-python"},
        },
        "required": ["operation"],
    },
    observation_schema={
        "type": "object",
        "properties": {
            "text": _TEXT,
            "task_id": {"enum": list(TASKS)},
            "snippet_id": _TEXT,
            "variant": {"type": "integer"},
            "code": _TEXT,
            "step": {"type": "integer"},
            "max_steps": {"type": "integer"},
            "metrics": {
                "type": "object",
                "properties": {"current_score": _NUMBER, "cumulative_reward": _NUMBER},
                "required": ["current_score", "cumulative_reward"],
            },
            "findings": _OBJECTS,
            "hints": {"type": "array", "items": _TEXT},
            "patch": {"type": ["object", "null"]},
            "faults": _OBJECTS | {"description": "The answers. Only in the last observation."},
        },
        "required": ["text", "task_id", "snippet_id", "variant", "code", "step", "max_steps", "metrics"],
    },
    tasks=list(TASKS),
    max_steps=MAX_STEPS,
    text_field="text",
    hidden_chance=False,
    judges=True,
)
