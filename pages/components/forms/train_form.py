"""Training a model on a frozen dataset. A browser names no command, and no file of this machine."""

import streamlit as st

from rollbook.backend.formats.training.trl_script import TrlSettings
from rollbook.backend.models.saved import SavedModel, all_models
from rollbook.backend.models.templates import CHATML, read_template
from rollbook.backend.system.outbound import is_restricted
from rollbook.backend.training.job import TrainingJob
from rollbook.backend.training.plan import TrainingPlan
from rollbook.db.datasets import all_datasets
from rollbook.db.errors import RollbookError
from rollbook.pages.components import context, frame, inputs, job_status
from rollbook.pages.components.forms.export_form import is_hub_name
from rollbook.pages.components.text import showing_errors

OWN = "The base's own"
_ABOUT_TEMPLATES = f"{CHATML} is for a base whose own template drops tool calls."


def options_for(dataset: str) -> dict[str, str]:
    """Returns the form's options for a dataset, with the settings of the last model that was trained on its name."""
    line, saved = dataset.partition("@")[0], all_models(context.db())
    for model in saved:
        if model.training and model.training.settings and (model.trained_on or "").startswith(f"{line}@"):
            settings, base = model.training.settings, model.training.base_model
            has_template = any(each.title == base and each.chat_template for each in saved)
            return {
                "train": dataset,
                "base": model.training.base if is_hub_name(model.training.base) else base,
                "student": model.name,
                "seeds": str(len(model.training.seeds)),
                **({"template": f"That of {base}"} if has_template else {}),
                **{name.replace("_", "-"): str(value).lower() for name, value in settings.items()},
            }
    return {"train": dataset}


def show() -> None:
    titles = [dataset.title for dataset in all_datasets(context.db())]
    if is_restricted():
        st.caption("A shared dashboard trains no model. Its operator can, with `rollbook train`.")
        return
    if not titles:
        st.caption("Training takes a frozen dataset, and there is none yet.")
        frame.link("export", "Choose what to freeze")
        return
    saved = all_models(context.db())
    templates = {OWN: None, CHATML: read_template(CHATML)}
    templates |= {f"That of {model.title}": model.chat_template for model in saved if model.chat_template}
    with st.form("train", border=False):
        with st.container(horizontal=True):
            dataset = inputs.choice("Dataset", "train", titles)
            name = inputs.text("Save as", "student", placeholder="student").strip()
        about = "A model on the Hugging Face Hub, or the name of one that was trained here."
        base = inputs.text(
            "Base", "base", placeholder="HuggingFaceTB/SmolLM2-135M-Instruct", help=about
        ).strip()
        with st.container(horizontal=True):
            template = inputs.choice("Chat template", "template", list(templates), help=_ABOUT_TEMPLATES)
            seeds = inputs.field(TrainingPlan, "seeds")
        settings = _settings()
        is_clicked = st.form_submit_button("Train", type="primary", icon=":material/model_training:")
    if not is_clicked:
        return
    with showing_errors():
        inputs.check()
        _need_names(name, base, saved)
        fields = {"seeds": seeds, "settings": settings, "chat_template": templates[template]}
        plan = TrainingPlan.model_validate({"dataset": dataset, "base": base, "name": name} | fields)
        job_status.start(TrainingJob(context.db(), plan))


def _settings() -> dict[str, object]:
    return inputs.fields(TrlSettings, "epochs", "learning_rate", "batch_size") | inputs.fields(
        TrlSettings, "full"
    )


def _need_names(name: str, base: str, saved: list[SavedModel]) -> None:
    if not (name and base):
        raise RollbookError("Give the Base to start from, and under Save as a name for the trained model.")
    if not is_hub_name(base) and base not in {each.title for each in saved}:
        raise RollbookError("Name the Base as OWNER/NAME. A folder can be used from the command line.")
