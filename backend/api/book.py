"""A database, as a program sees it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

from rollbook.backend.analysis.comparison import compare
from rollbook.backend.analysis.statistics import grouped
from rollbook.backend.core.limits import DEFAULT_TOOL_TIMEOUT
from rollbook.backend.exporting.export import Export
from rollbook.backend.exporting.recipes import options_from
from rollbook.backend.exporting.report import Report
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.trajectory import TrajectoryEpisode
from rollbook.backend.llm.advice import for_python
from rollbook.backend.review import episodes as stored
from rollbook.backend.review.labels import label_episodes
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.errors import RollbookError
from rollbook.db.filters.keys import as_number
from rollbook.db.jsontext import snapshot
from rollbook.db.library.held_out import Mark
from rollbook.db.records import MAX_INTEGER, Episode, Json
from rollbook.db.upkeep.compaction import clean_backup

if TYPE_CHECKING:
    import pandas as pd

    from rollbook.backend.holdout.marking import Holdout
    from rollbook.backend.importing.summary import Summary
    from rollbook.backend.play.repair import Repairs
    from rollbook.backend.scoring.job import Counts

# They name runs and episodes of the database that an episode came from.
_PLACE = dict.fromkeys(("run", "run_index", "parent", "fork_step", "match"))


class Book:
    """One Rollbook database. `where` is always a filter, such as `policy:optimal return>0`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """Open or create `path`, which defaults to $ROLLBOOK_DB and then to ./rollbook.db."""
        self._db = Database(path)

    def add(self, episodes: Iterable[object] | Episode | TrajectoryEpisode) -> list[int]:
        """Store all of the episodes or none, and return their ids. They start with no label.

        An episode may also be a list of messages, as dicts or an SDK's objects, or a row such as
        `{"messages": […], "reward": 1}`.
        """
        from rollbook.backend.api.adding import episodes_in

        return add_episodes(
            self._db, (episode.model_copy(update=_PLACE) for episode in episodes_in(episodes))
        )

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        skip_bad: bool = False,
        name: str | None = None,
        fields: Mapping[str, str] | None = None,
        policy_name: str | None = None,
        encoding: str | None = None,
    ) -> "Summary":
        """Import a file, a folder or an archive, as `rollbook import` does."""
        from rollbook.backend.importing.importer import import_records
        from rollbook.backend.importing.scan import Scan

        scan = Scan(
            Path(path),
            format=format,
            skip_bad=skip_bad,
            fields=fields,
            policy_name=policy_name,
            encoding=encoding,
        )
        return import_records(self._db, scan, name)

    def get(self, episode_id: SupportsIndex) -> Episode:
        return stored.get_episode(self._db, _as_id(episode_id))

    def find(self, where: str = "") -> Iterator[Episode]:
        """Oldest first, and one at a time."""
        return stored.find_episodes(self._db, stored.as_listed(self._db, where))

    def count(self, where: str = "") -> int:
        return stored.count_episodes(self._db, stored.as_listed(self._db, where))

    def label(
        self,
        label: str,
        ids: Iterable[SupportsIndex] | SupportsIndex | None = None,
        *,
        where: str | None = None,
        reviewer: str | None = None,
        note: str = "",
    ) -> int:
        """Label `good`, `bad`, `unsure` or `none`. Returns how many episodes that was."""
        chosen = None if ids is None else _as_ids(ids)
        where = None if where is None else stored.as_listed(self._db, where)
        return label_episodes(self._db, label, ids=chosen, where=where, reviewer=reviewer, note=note).episodes

    def score(
        self,
        *,
        session: str | None = None,
        response_id: str | None = None,
        reward: float | None = None,
        success: bool | None = None,
    ) -> list[int]:
        """Give a recorded conversation its outcome, and return its episodes. With none yet, the score waits."""
        from rollbook.backend.recording.scores import score

        fields = {"session": session, "response_id": response_id, "reward": reward, "success": success}
        return score(self._db, snapshot(fields))

    def apply_success_rule(self, rule: str | None, where: str = "") -> int:
        """Judge episodes by a filter, as `rollbook success` does, and return how many. None undoes that."""
        return stored.apply_success_rule(self._db, rule, where)[1]

    def apply_return_rule(self, rule: str, where: str = "") -> int:
        """Make stored returns by "sum", "last", "max" or a field of the last reply, and return how many."""
        return stored.apply_return_rule(self._db, rule, where).changed

    def grade(
        self,
        grader: str,
        where: str = "",
        *,
        score: str | None = None,
        reference: str | None = None,
        rubric: str = "",
        second_opinion: str = "",
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float | None = None,
        tool_timeout: float = DEFAULT_TOOL_TIMEOUT,
    ) -> "Counts":
        """Add a named score to episodes, as `rollbook grade` does, and say how they did."""
        from rollbook.backend.models.roles import cast_graders
        from rollbook.backend.scoring.grade import GradingJob
        from rollbook.backend.scoring.grading import Grading

        named = f"{score}={grader}" if score else grader
        grading = Grading(
            graders=[named],
            rubric=rubric,
            second_opinion=second_opinion,
            tool_timeout=tool_timeout,
        )
        cast_graders(self._db, grading, base_url=base_url, key_variable=api_key_env, timeout=timeout)
        job = GradingJob(self._db, grading, where, reference=reference)
        job.run()
        if job.error:
            raise for_python(job.error)
        return next(iter(job.counts.values()))

    def repair(
        self,
        where: str,
        policy: str,
        *,
        takeover: bool = False,
        tries: int = 4,
        max_branches: int | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float | None = None,
        replay_tools: bool = False,
    ) -> "Repairs":
        """Let a policy win lost episodes, as `rollbook repair` does. `replay_tools` lets it call your tools."""
        from rollbook.backend.models.roles import cast
        from rollbook.backend.play.repair import Repairing, RepairPlan

        [policy], model = cast(
            self._db, [policy], base_url=base_url, key_variable=api_key_env, timeout=timeout
        )
        plan = RepairPlan(
            policy=policy,
            model=model,
            takeover=takeover,
            imports_code=True,
            tries=tries,
            max_branches=max_branches,
            replay_tools=replay_tools,
        )
        job = Repairing(self._db, where, plan)
        job.run()
        if job.error:
            raise for_python(job.error)
        return job.found

    def export(
        self,
        path: str | os.PathLike[str],
        where: str | None = None,
        *,
        format: str = "auto",
        recipe: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Report:
        """Write a training file, as `rollbook export` does, and say what went into it.

        Other options outrank those of a `recipe`, except that its format stands unless `format` names another.
        """
        return Export(self._db, **dict(self._options(where, format, recipe, options))).write(Path(path))

    def freeze(
        self,
        name: str,
        where: str | None = None,
        *,
        validation: float = 0,
        format: str = "auto",
        recipe: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Report:
        """Keep an export as the next version of a dataset, which the report's `dataset` names."""
        from rollbook.backend.exporting.frozen import freeze

        return freeze(self._db, name, self._options(where, format, recipe, options), validation)

    def _options(
        self, where: str | None, format: str, recipe: str | os.PathLike[str] | None, options: Json
    ) -> ExportOptions:
        if where is not None:
            options["where"] = where
        if format != "auto":
            options["format"] = format
        return options_from(self._db, os.fspath(recipe) if recipe else None, options)

    def datasets(self, name: str | None = None, *, diff: str | None = None) -> Json | list[Json]:
        """What `rollbook datasets --json` prints."""
        from rollbook.backend.exporting.versions import described, difference
        from rollbook.db.datasets import find

        if diff is None:
            return described(self._db, name)
        return difference(self._db, find(self._db, name or ""), find(self._db, diff)).as_json()

    def save_dataset(
        self,
        name: str,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        tokenizer: str | None = None,
        keep_secrets: bool = False,
        include_held_out: bool = False,
    ) -> Report | None:
        """Write a dataset's files, as `rollbook datasets -o` does. Another format or tokenizer gives a report."""
        from rollbook.backend.exporting.frozen import save

        allowed = {"keep_secrets": keep_secrets, "include_held_out": include_held_out}
        return save(self._db, name, Path(path), format=format, tokenizer=tokenizer, **allowed)

    def hold_out(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        where: str | None = None,
        share: float | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> "Holdout":
        """Keep the tasks of a file, or of the matching episodes, out of every training file."""
        from rollbook.backend.holdout.marking import hold_out

        return hold_out(self._db, self._tasks(path, where, fields), share)

    def clear_held_out(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        where: str | None = None,
        share: float | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> int:
        """Let these tasks into training files again, and return how many were held out."""
        from rollbook.backend.holdout.marking import free

        return free(self._db, self._tasks(path, where, fields), share)

    def _tasks(
        self, path: str | os.PathLike[str] | None, where: str | None, fields: Mapping[str, str] | None
    ) -> list[Mark]:
        from rollbook.backend.holdout.marking import tasks_in_file, tasks_of

        if path is not None and where is None:
            return tasks_in_file(self._db, Path(path), fields)
        if where is not None and path is None:
            return tasks_of(self._db, where)
        raise RollbookError("Give either a task file's path or where=.")

    def models(self, name: str | None = None) -> Json | list[Json]:
        """What `rollbook models --json` prints."""
        from rollbook.backend.models.evaluations import with_rounds
        from rollbook.backend.models.saved import all_models, get_model

        if name is None:
            return [model.as_json() for model in all_models(self._db)]
        return with_rounds(self._db, get_model(self._db, name))

    def save_model(
        self,
        name: str,
        *,
        base_url: str | None = None,
        model: str | None = None,
        api: str | None = None,
        api_key_env: str | None = None,
        sampling: Json | None = None,
        price: str | Sequence[float] | None = None,
        trained_on: str | None = None,
        serve: str | None = None,
    ) -> str:
        """Save a model or change it, as `rollbook models` does, and return its NAME@VERSION."""
        from rollbook.backend.models.saved import save_model

        figures = price if price is None or isinstance(price, str) else ",".join(map(str, price))
        access = {"base_url": base_url, "model": model, "api": api, "key_variable": api_key_env}
        changes = access | {"sampling": sampling, "price": figures, "trained_on": trained_on, "serve": serve}
        return save_model(self._db, name, changes)[0].title

    def train(
        self,
        dataset: str,
        base: str | os.PathLike[str],
        name: str,
        *,
        chat_template: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Json:
        """Train a model and save it, as `rollbook train` does, and return what its `--json` prints.

        The options are that command's flags, such as `seeds=3` or `learning_rate=1e-4`.
        """
        from rollbook.backend.training.job import STOPPED, TrainingJob
        from rollbook.backend.training.plan import plan_of

        template = chat_template and os.fspath(chat_template)
        job = TrainingJob(
            self._db, plan_of(dataset, os.fspath(base), name, chat_template=template, **options)
        )
        job.run()
        if job.model is None:
            raise for_python(job.error or RollbookError(STOPPED))
        return job.model.as_json()

    def stats(self, where: str = "", by: str | None = None) -> list[Json]:
        """What `rollbook stats --json` prints."""
        return [group.as_json() for group in grouped(self._db, where, by)]

    def compare(self, a: str, b: str, by: str | None = None) -> Json:
        """What `rollbook compare --json` prints, for two filters."""
        return compare(self._db, a, b, by).as_json()

    def rubric_stats(self, rubric: str, where: str = "", *, judge: str | None = None) -> list[Json]:
        """What `rollbook rubric NAME --json` prints."""
        from rollbook.backend.models.saved import as_reviewer
        from rollbook.backend.scoring.rubric_report import rubric_report
        from rollbook.backend.scoring.rubrics import find_rubric

        report = rubric_report(self._db, find_rubric(self._db, rubric), where, as_reviewer(self._db, judge))
        return [question.as_json() for question in report.questions]

    def draft_rubric(
        self,
        where: str = "",
        *,
        judge: str,
        losses: int = 20,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """Have a model read some losses, and return the TOML that `rollbook rubric --draft` prints."""
        from rollbook.backend.models.roles import cast
        from rollbook.backend.scoring.causes import Drafting, sample_losses
        from rollbook.backend.scoring.judge import Judge
        from rollbook.backend.scoring.rubric_files import rubric_text

        [judge], settings = cast(
            self._db, [judge], base_url=base_url, key_variable=api_key_env, timeout=timeout
        )
        if settings is None:
            raise RollbookError("Give the model's endpoint, in base_url= or in OPENAI_BASE_URL.")
        job = Drafting(
            self._db, Judge(model=judge, settings=settings), sample_losses(self._db, where, losses)
        )
        job.run()
        if job.error:
            raise for_python(job.error)
        return rubric_text(job.drafted())

    def answer(
        self,
        episode_id: SupportsIndex,
        rubric: str,
        question: str,
        value: str | float,
        *,
        reviewer: str | None = None,
    ) -> None:
        """Store a person's answer to a question of a saved rubric. `none` withdraws it."""
        from rollbook.backend.review.answers import record_answer

        given = bool(value) if isinstance(_plain(value), bool) else str(value)
        record_answer(self._db, _as_id(episode_id), rubric, question, given, reviewer=reviewer)

    def dataframe(self, where: str = "") -> "pd.DataFrame":
        """A row for each episode, with the fields of `rollbook ls --json`."""
        import pandas as pd

        rows = list(stored.summaries(self._db, stored.as_listed(self._db, where)))[::-1]
        return pd.DataFrame(rows, columns=stored.SUMMARY_FIELDS)

    def backup(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Make a consistent copy, as `rollbook backup` does, and say where it is."""
        return clean_backup(self._db.path, path)

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _plain(value: Any) -> Any:
    """Returns a number or an array of NumPy, pandas or PyTorch as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def _as_id(value: Any) -> int:
    """Takes 3.0 and "3" too, as a table's column may hold them. True is a mask's entry, and no id."""
    number = as_number(str(_plain(value)))
    if number is None or number != int(number) or abs(number) > MAX_INTEGER:
        raise RollbookError(f"{value!r:.60} is no episode's id. Give a whole number, as in the column `id`.")
    return int(number)


def _as_ids(given: Any) -> list[int]:
    ids = _plain(given)
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    return [_as_id(each) for each in ids]
