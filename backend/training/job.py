"""The job that runs a trainer for each seed. A model is saved only once all of them have ended well."""

import glob
import math
import os
import secrets
import shutil
import sys
import time
from itertools import count
from pathlib import Path

from rollbook.backend.exporting.default_format import writer_named
from rollbook.backend.formats.training.trl_script import script
from rollbook.backend.jobs.job import REPORT_SECONDS, Job
from rollbook.backend.jobs.waiting import Waiting, notify
from rollbook.backend.llm.completions import REPLY_TOKENS
from rollbook.backend.llm.served import TRANSFORMERS, seed_folder
from rollbook.backend.llm.tokenizer import ModelTokenizer, replace_template
from rollbook.backend.models.saved import (
    MODELS,
    SavedModel,
    all_models,
    need_storable,
    store_model,
)
from rollbook.backend.models.trained import Curve, Training
from rollbook.backend.redaction.redactor import holds_credentials
from rollbook.backend.system import commands, keeper
from rollbook.backend.system.extras import need_installed
from rollbook.backend.training.losses import LossReader
from rollbook.backend.training.plan import TrainingPlan, find_base
from rollbook.backend.training.rows import Rows, write_rows
from rollbook.db import datasets
from rollbook.db.database import Database
from rollbook.db.errors import RollbookError
from rollbook.db.records import Json

STOPPED = "The training was stopped, and nothing was saved."
LOG, SCRIPT = "train.log", "train.py"


class TrainingJob(Job[TrainingPlan]):
    kind = "train"
    exclusive = True
    threads = 1

    def __init__(self, db: Database, plan: TrainingPlan) -> None:
        name = plan.name.removeprefix("llm:")
        super().__init__(db, name)
        MODELS.need_name(name)
        self.plan = plan.model_copy(update={"name": name, "dataset": datasets.find(db, plan.dataset).title})
        _need_own_name(db, name)
        self.base = find_base(db, plan)
        self.model: SavedModel | None = None
        self._curves: dict[int, Curve] = {}
        need_storable(plan.sampling or {}, plan.serve)
        writer_named(plan.format)
        if plan.command is None:
            adapters = [] if plan.settings.full else ["peft"]
            need_installed("train", "trl", "torch", "transformers", "datasets", "accelerate", *adapters)
        else:
            commands.arguments_of(plan.command, {})
        self._place = (plan.output or db.path.with_name(f"{db.path.stem}-models")).resolve()

    def check(self) -> Rows:
        """Writes the rows as a training would, and throws them away."""
        folder = keeper.new_folder()
        try:
            return write_rows(self.db, self.plan, self.base, folder)
        finally:
            keeper.remove_folder(folder)

    def items(self) -> list[TrainingPlan]:
        return [self.plan]

    def result(self) -> Json:
        curves = {str(seed): curve.model_dump() for seed, curve in list(self._curves.items())}
        return {"curves": curves, "model": self.model and self.model.title}

    def do(self, plan: TrainingPlan) -> None:
        # Such a folder is left only if the whole machine went down. No other job has this name now.
        prefix = f".{plan.name}.{self.db.identity()[:8]}."
        for left in self._place.glob(f"{glob.escape(prefix)}*.part"):
            keeper.remove_folder(left)
        try:
            with keeper.scratch_folder(self._place / f"{prefix}{secrets.token_hex(4)}.part") as work:
                self._train_in(work)
        except OSError as error:
            raise RollbookError(
                f"Cannot write the model to {self._place} ({error.strerror}). Make room, or choose another folder."
            ) from error

    def _train_in(self, work: Path) -> None:
        plan, started = self.plan, time.monotonic()
        self.waiter.outages[self] = Waiting("Writing the rows")
        rows = write_rows(self.db, plan, self.base, work)
        for note in [f"{plan.dataset}: {rows.describe()}", *rows.notes]:
            notify(note)
        if plan.command is None:
            steps = math.ceil(math.ceil(rows.count / plan.settings.batch_size) * plan.settings.epochs)
            self.total = steps * plan.seeds
        for place, seed in enumerate(plan.all_seeds):
            self.waiter.check_stop()
            output = work / "model" / seed_folder(seed)
            output.mkdir(parents=True)
            self._run_trainer(rows, place, output, work)
            self._complete(output, rows)
            for name in (LOG, SCRIPT):
                if (work / name).exists():
                    (work / name).replace(output / name)
        self._save(work / "model", rows, time.monotonic() - started)

    def _run_trainer(self, rows: Rows, place: int, output: Path, work: Path) -> None:
        plan, seed, log = self.plan, self.plan.all_seeds[place], work / LOG
        values = {
            "data": rows.train,
            "validation": rows.validation or "",
            "base": self.base.weights_for(place),
            "tokenizer": rows.tokenizer or self.base.weights_for(place),
            "output": output,
            "seed": seed,
        }
        variables = commands.variables_of(values)
        if plan.command is None:
            arguments, folder = [sys.executable, "-P", str(work / SCRIPT)], rows.train.parent
            self._write_script(work / SCRIPT, rows, place, output)
            # Several GPUs would multiply the batch. The cache would keep a copy of the rows for ever.
            variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
            variables["HF_DATASETS_CACHE"] = str(work / "cache")
            # `datasets` and TRL would report each training to their makers.
            variables |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        else:
            arguments, folder = commands.arguments_of(plan.command, values), None
        self.waiter.outages[self] = Waiting(f"Waiting for the first loss of seed {seed}")
        with commands.logged(arguments, variables, log, folder) as child, log.open("rb") as printed:
            reader, status = LossReader(printed), None
            while status is None:
                self.waiter.sleep(REPORT_SECONDS)
                status = child.poll()
                self._follow(reader, place)
        self.waiter.outages.pop(self, None)
        said = commands.last_words(log)
        if fault := self._fault(status, said, reader, output):
            kept = log.replace(self._place / f"{plan.name}-failed.log")
            raise RollbookError(f"{fault} Its log is {kept}." + (f" It printed:\n{said}" if said else ""))

    def _write_script(self, path: Path, rows: Rows, place: int, output: Path) -> None:
        """It runs in the folder of the rows, as the card's does."""
        text = script(
            self.base.weights_for(place),
            rows.train.name,
            rows.validation.name if rows.validation else None,
            rows.longest,
            self.plan.settings,
            output=os.path.relpath(output, rows.train.parent),
            seed=self.plan.all_seeds[place],
        )
        path.write_text(text, "utf-8")

    def _follow(self, reader: LossReader, place: int) -> None:
        reader.catch_up()
        if reader.has_diverged and self.plan.command is None:
            raise RollbookError(
                "The loss is no longer a number, so nothing was saved. Lower the learning rate."
            )
        if reader.curve.train:
            self.waiter.outages.pop(self, None)
            self._curves[self.plan.all_seeds[place]] = reader.curve
            share = min(1.0, reader.curve.train[-1][0] / self.plan.settings.epochs)
            self.done = round(self.total * (place + share) / self.plan.seeds)

    def _fault(self, status: int, said: str, reader: LossReader, output: Path) -> str:
        if status and commands.ran_out_of_memory(status, said):
            lora = "LoRA, " if self.plan.settings.full else ""
            return (
                "The trainer ran out of memory or was killed, and nothing was saved. "
                f"Try {lora}a smaller base, or a dataset with shorter rows."
            )
        if status:
            return f"The trainer ended with status {status}, and nothing was saved."
        if reader.has_diverged:
            return "The trainer's last loss was no number, so nothing was saved."
        if not any(output.iterdir()):
            return (
                "The command ended, but left no model. It must write one to {output}, which is also $ROLLBOOK_OUTPUT. "
                "A command that submits a job must wait for it, as `sbatch --wait` does."
            )
        return ""

    def _complete(self, output: Path, rows: Rows) -> None:
        """Gives the weights the tokenizer and the template that wrote their rows."""
        if rows.tokenizer and not (output / "tokenizer.json").exists():
            for file in rows.tokenizer.iterdir():
                if not (output / file.name).exists():
                    (shutil.copytree if file.is_dir() else shutil.copyfile)(file, output / file.name)
        if self.base.chat_template:
            replace_template(output, self.base.chat_template)
        if (output / "tokenizer.json").exists():
            ModelTokenizer(str(output))

    def _save(self, trained: Path, rows: Rows, seconds: float) -> None:
        plan, earlier = self.plan, self.base.saved
        self.waiter.check_stop()
        versions = MODELS.versions(self.db, plan.name)
        sampling = self._sampling(versions, rows)
        serve = plan.serve or next((each.serve for each in versions if each.training), None) or TRANSFORMERS
        folders = (self._place / f"{plan.name}-{number}" for number in count(len(versions) + 1))
        folder = next(each for each in folders if not each.exists())
        training = Training(
            base=self.base.weights,
            base_model=(earlier or self._saved_base(sampling, serve)).title,
            seeds=plan.all_seeds,
            settings=None
            if plan.command
            else plan.settings.model_dump() | {"learning_rate": plan.settings.rate},
            command=plan.command and _without_secrets(plan.command),
            rows=rows.count,
            trained_tokens=rows.trained_tokens,
            seconds=round(seconds, 1),
            curves=[self._curves.get(seed, Curve()) for seed in plan.all_seeds],
        )
        model = SavedModel(
            name=plan.name,
            model=str(folder / seed_folder(plan.seed)),
            serve=serve,
            sampling=sampling,
            trained_on=plan.dataset,
            also_trained_on=earlier.datasets if earlier else [],
            training=training,
        )
        if serve == TRANSFORMERS and not _has_whole_weights(trained / seed_folder(plan.seed)):
            # What took hours to train is kept, whatever it is.
            notify(
                "Warning: the trainer left no whole weights with a config.json, so `transformers serve` "
                "cannot play this model. Merge any adapter into its folder. "
                f"Or give it a server that can: rollbook models {plan.name} --serve COMMAND"
            )
        trained.rename(folder)
        try:
            store_model(self.db, model)
        except BaseException:
            keeper.remove_folder(folder)
            raise
        self.model, self.done = model, self.total

    def _sampling(self, versions: list[SavedModel], rows: Rows) -> Json:
        sampling = self.plan.sampling
        if sampling is None:
            sampling = next((each.sampling for each in versions if each.training), {})
        if 2 * rows.longest_turn > REPLY_TOKENS:
            return {"max_tokens": 2 * rows.longest_turn} | sampling
        return sampling

    def _saved_base(self, sampling: Json, serve: str) -> SavedModel:
        """Saves the untrained base, played in just the same way, as the round to improve on."""
        same = {
            "model": self.base.weights,
            "chat_template": self.base.chat_template,
            "sampling": sampling,
        }
        for model in all_models(self.db):
            if model.is_base and all(getattr(model, name) == value for name, value in same.items()):
                return model
        base = SavedModel.model_validate(
            same | {"name": f"{self.plan.name[:59]}-base", "is_base": True, "serve": serve}
        )
        store_model(self.db, base)
        return base


def _has_whole_weights(folder: Path) -> bool:
    weights = [*folder.glob("model*.safetensors"), *folder.glob("pytorch_model*.bin")]
    return bool(weights) and (folder / "config.json").exists()


def _need_own_name(db: Database, name: str) -> None:
    """A student under its teacher's name would take the teacher's place in every later command."""
    latest = next((model for model in all_models(db) if model.name == name), None)
    if latest and not latest.trained_on:
        raise RollbookError(
            f"{latest.title} is a model that was not trained on a dataset of yours, and llm:{name} would stop "
            "meaning it. Give the trained model another name."
        )


def _without_secrets(command: str) -> str:
    """A command is stored only to be read, so of one that holds a credential its program is enough."""
    if holds_credentials(command):
        return f"{commands.arguments_of(command, {})[0]} …"
    return command
