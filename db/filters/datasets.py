"""The filter keys that ask about datasets, splits and saved models."""

from rollbook.db.errors import FilterError, suggest
from rollbook.db.filters.syntax import Condition, Term, need_equality
from rollbook.db.records import SAVED_MODEL
from rollbook.db.sql import HELD_OUT, PUBLISHED, question_in

NAME_A_DATASET = ("dataset", "task-in")
SPLITS = ("train", "validation", "held-out")
_QUESTION = question_in("e.task_key")
_DATASET = f"""(
    SELECT max(id) FROM dataset WHERE {PUBLISHED} AND ? IN (name, substr(name, 1, instr(name, '@') - 1)))"""
_IN_VALIDATION = f"""{_QUESTION} IN (
    SELECT {question_in("task_key")} FROM dataset CROSS JOIN dataset_task ON dataset = id
    WHERE {PUBLISHED} AND split = 'validation')"""
SEEN = f"""EXISTS (
    SELECT 1 FROM lineage CROSS JOIN dataset_task seen ON seen.dataset = lineage.dataset
    WHERE model = (SELECT json_extract(body, '$.settings.{SAVED_MODEL}') FROM spec WHERE id = e.policy_spec)
        AND seen.split IN ('train', 'copy') AND seen.task_key > {_QUESTION} AND seen.task_key < {_QUESTION} || '~')"""
"""Says that the saved model which played `episode e` was trained on its question."""
POLICY_MEANT = """coalesce((SELECT policy FROM tally WHERE policy = ? LIMIT 1), (
    SELECT 'llm:' || name || '@' || max(version) FROM definition
    WHERE kind = 'model' AND ? IN (name, 'llm:' || name, name || '@' || version)), ?)"""
"""Takes a name three times. Unless episodes have that very name, it may be short for a saved model's latest version."""


def in_dataset(term: Term, value: str) -> Condition:
    need_equality(term)
    return f"e.id IN (SELECT episode FROM dataset_episode WHERE dataset = {_DATASET})", [value]


def task_in_dataset(term: Term, value: str) -> Condition:
    need_equality(term)
    tasks = (
        f"SELECT task_key FROM dataset_task WHERE dataset = {_DATASET} AND split IN ('train', 'validation')"
    )
    return f"e.task_key IN ({tasks})", [value]


def in_split(term: Term, value: str, dataset: str = "") -> Condition:
    """Beside one `dataset`, train and validation are that dataset's own."""
    need_equality(term)
    split = value.lower()
    if split not in SPLITS:
        raise FilterError(f"'{value}' is not a value of 'split'. {suggest(value, SPLITS)}")
    if split == "held-out":
        return HELD_OUT, []
    if dataset:
        episodes = f"SELECT episode FROM dataset_episode WHERE dataset = {_DATASET} AND split = ?"
        return f"e.id IN ({episodes})", [dataset, split]
    return f"(NOT {HELD_OUT} AND {'NOT ' if split == 'train' else ''}{_IN_VALIDATION})", []
