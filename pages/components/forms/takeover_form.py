"""Letting a teacher take over all of a model's failures."""

import streamlit as st

from rollbook.backend.formats.options import AUTO
from rollbook.backend.models.saved import all_models
from rollbook.backend.play.repair import Repairing, RepairPlan
from rollbook.backend.policies.registry import policy_names
from rollbook.backend.review.episodes import summaries
from rollbook.db import datasets
from rollbook.db.filters.syntax import quote
from rollbook.pages.components import context, frame, job_status
from rollbook.pages.components.forms import export_form
from rollbook.pages.components.text import plain, showing_errors
from rollbook.pages.routes.named_policy import NamedPolicy


@st.dialog("Let a teacher take over")
def open_dialog(failures: str) -> None:
    st.caption("The teacher finishes each lost episode from part-way. Only its own steps are trained on.")
    db = context.db()
    env = next((line["env"] for line in summaries(db, failures, limit=1)), "")
    teachers = [model.policy for model in all_models(db) if f"policy:{quote(model.policy)} " not in failures]
    teachers += [name for name in policy_names(env) if name != "random"]
    # None is chosen unasked, since it may be paid for.
    teacher = st.selectbox("Teacher", teachers, None, placeholder="A saved model")
    if not teacher:
        return
    with showing_errors():
        policy, model = NamedPolicy(policy=teacher).resolve(env)
        with st.spinner("Working out the cost"):
            job = Repairing(
                db, failures, RepairPlan(policy=policy, model=model, takeover=True, replay_tools=True)
            )
        job.need_ready()
        st.write(plain(job.budget()))
        is_agreed = not job.own_tools or st.checkbox(plain(job.tools_question()))
        if st.button("Take over", type="primary", disabled=not is_agreed):
            job_status.start(job)


def show_job(failures: str, trained_on: str | None) -> None:
    """Follows the takeover of these failures, and then leads to the next version of the model's dataset."""
    job = job_status.latest(Repairing.kind, failures)
    if job is None:
        return
    if job.active:
        job_status.follow(job, "Taking over", "episodes")
        return
    skipped = [
        f"Left alone because {reason}: {count:,}." for reason, count in job.result.get("skipped", {}).items()
    ]
    said = [job_status.why_unfinished(job), job.result.get("summary", ""), *skipped]
    with frame.buttons_beside(plain(" ".join(filter(None, said)))):
        frame.link("review", "Review the takeovers", q="branch:takeover")
        if trained_on in {dataset.title for dataset in datasets.all_datasets(context.db())}:
            dataset = datasets.find(context.db(), str(trained_on))
            # Its own episodes were chosen already, so no limit on their number is to push them out.
            changes = {
                "where": f"dataset:{dataset.title} OR branch:takeover",
                "top": None,
                "per_instance": None,
            }
            options = export_form.next_version(dataset, changes | {"format": AUTO})
            frame.link("export", "Add them to its dataset", ":material/ac_unit:", **options)
