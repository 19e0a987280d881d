"""The saved models: what each was trained on, and how it does on tasks that it has never seen."""

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.analysis.intervals import Estimate
from rollbook.backend.core.wording import dollars, plural
from rollbook.backend.models import evaluations
from rollbook.backend.models.evaluations import RUNS_COUNTED, SIDES, Counting
from rollbook.backend.models.saved import SavedModel, all_models, delete_model, get_model, what_stays
from rollbook.backend.runs.next_steps import failures_of
from rollbook.db import datasets
from rollbook.db.filters.syntax import quote
from rollbook.db.jobs.runs import recent_runs
from rollbook.db.library import held_out
from rollbook.db.records import Json
from rollbook.pages.components import (
    charts,
    context,
    frame,
    inputs,
    job_status,
    linked_table,
    links,
    training_status,
    visits,
)
from rollbook.pages.components.forms import model_form, saved_model_form, takeover_form, train_form
from rollbook.pages.components.forms.run_form import A_MODEL
from rollbook.pages.components.linked_table import Cell, Entry, interval, page_url, percent, review_url
from rollbook.pages.components.links import A_FILE
from rollbook.pages.components.text import announce, chart_text, plain, showing_errors

COUNTED_AT_ONCE = 5000
"""With more episodes than this, the figures are worked out by a job."""
RUNS_SHOWN = 20
_TITLES = {
    "held-out": "Held-out tasks",
    "validation": "Validation tasks",
    "other": "Other tasks",
    "trained-on": "Tasks it was trained on",
}


def render() -> None:
    saved = all_models(context.db())
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("Models", anchor=False)
        with st.container():
            if saved:
                _list(saved)
            else:
                st.info(
                    "No model is saved yet. Train or save one here, and every form will offer it by its name."
                )
        with inputs.fold("Train a model", "train"):
            train_form.show()
        st.markdown("**Save a model**")
        saved_model_form.show()
    with right, showing_errors():
        with st.container():
            training_status.show_jobs()
        asked = inputs.given("model")
        if asked or saved:
            _details(get_model(context.db(), asked) if asked else evaluations.last_saved(context.db(), saved))


def _list(saved: list[SavedModel]) -> None:
    rows: list[list[Entry]] = [
        [_model_cell(model), model.training.base if model.training else model.model, _dataset_cell(model)]
        for model in linked_table.one_page(saved)
    ]
    linked_table.show("Models", ["Name", "Model", "Trained on"], rows)


def _model_cell(model: SavedModel) -> Cell:
    return Cell(model.title, page_url("models", model=model.title))


def _dataset_cell(model: SavedModel) -> Cell:
    if not model.trained_on:
        return Cell("-")
    if model.trained_on not in {dataset.title for dataset in datasets.all_datasets(context.db())}:
        return Cell(model.trained_on, note="deleted")
    return Cell(model.trained_on, page_url("datasets", dataset=model.trained_on))


def _details(model: SavedModel) -> None:
    with frame.buttons_beside(f"### {plain(model.title)}"):
        if not model.serve:
            st.button("Change", icon=":material/edit:", on_click=saved_model_form.fill_with, args=(model,))
        if st.button("Delete", icon=":material/delete:", type="tertiary"):
            _confirm_delete(model)
    st.caption(plain(model_form.summary(model)))
    rounds = evaluations.rounds_of(context.db(), model)
    next_steps = st.container(horizontal=True, vertical_alignment="center")
    found = _evaluations(model.name, rounds)
    with next_steps:
        _next_steps(model, rounds, found or {})
    takeover_form.show_job(failures_of(model.policy), model.trained_on)
    if found is None:
        return
    sides = [side for side in SIDES if any(side in found[each.title]["sides"] for each in rounds)]
    if not sides:
        st.info("It has played nothing yet. Let it play the held-out tasks, and its success appears here.")
    else:
        _rounds(rounds, found, sides)
        _runs(found[model.title]["runs"])
    if model.training:
        training_status.show_record(model.training)


def _next_steps(model: SavedModel, rounds: list[SavedModel], found: Json) -> None:
    own, sides = {"policy": A_MODEL, "saved-model": model.title}, found.get(model.title, {}).get("sides", {})
    if held_out.sources(context.db()):
        options = _last_tasks() | own | {"split": "held-out"}
        frame.link("run", "Play the held-out tasks", ":material/play_arrow:", **options)
        base = model.training.base_model if model.training else ""
        if base in found and "held-out" not in found[base]["sides"]:
            frame.link(
                "run", "Let its base play them", ":material/play_arrow:", **options | {"saved-model": base}
            )
    else:
        frame.link("run", "Let it play", ":material/play_arrow:", env=A_FILE, **own)
    if any(stats["never"] or stats["sometimes"] for side, stats in sides.items() if side != "held-out"):
        links.play_again(failures_of(model.policy), "Play its failures again")
        if st.button("Let a teacher take them over", icon=":material/school:", type="tertiary"):
            takeover_form.open_dialog(failures_of(model.policy))
    earlier = [each for each in rounds[: rounds.index(model)] if sides and found[each.title]["sides"]]
    if earlier:
        both = {"a": f"policy:{quote(earlier[-1].policy)}", "b": f"policy:{quote(model.policy)}"}
        frame.link("compare", plain(f"Compare with {earlier[-1].title}"), **both)


def _last_tasks() -> dict[str, str]:
    """Returns the Run page's options for the latest run of a file that has held-out tasks, with its setup."""
    names = {source.name for source in held_out.sources(context.db())}
    for run in recent_runs(context.db(), RUNS_COUNTED, "play"):
        tasks = run.plan.get("tasks")
        if tasks and tasks["name"] in names:
            return {"env": links.AGAIN, "like": str(run.id)}
    return {"env": A_FILE}


def _evaluations(name: str, rounds: list[SavedModel]) -> Json | None:
    """Returns the figures of each round by its title, or None while a job is first working them out."""
    db = context.db()
    state = evaluations.state_of(db, rounds)
    if evaluations.episodes_of(db, rounds) <= COUNTED_AT_ONCE:
        return _counted(db.identity(), state, rounds)
    job = job_status.latest(Counting.kind, name)
    is_complete = job and all(each.title in job.result.get("evaluations", {}) for each in rounds)
    if job and not job.active and is_complete and job.result["state"] == state:
        return dict(job.result["evaluations"])
    # A run under way changes the figures all the time, so a visit counts them once unless it is asked again.
    counted = visits.current().scoped(f"counted-{name}")
    if job and not job.active and st.session_state.get(counted):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(job_status.why_unfinished(job) or "Episodes have changed since these were counted.")
            st.button("Count again", on_click=st.session_state.pop, args=(counted,))
        return dict(job.result["evaluations"]) if is_complete else None
    st.session_state[counted] = True
    if not (job and job.active):
        job = Counting(db, name, rounds).start().state()
    job_status.follow(job, "Counting", "episodes")
    return None


@st.cache_resource(max_entries=8, show_spinner="Counting tasks")
def _counted(database: str, state: str, _rounds: list[SavedModel]) -> Json:
    return {model.title: evaluations.evaluations(context.db(), model) for model in _rounds}


def _rounds(rounds: list[SavedModel], found: Json, sides: list[str]) -> None:
    lead = sides[0]
    scored = {each.title: found[each.title]["sides"].get(lead) for each in rounds}
    points = {each: stats for each, stats in scored.items() if stats and stats["success_rate"] is not None}
    st.markdown("**Success, round after round**")
    rows: list[list[Entry]] = [
        [
            _model_cell(each),
            _dataset_cell(each),
            *(_figure(found[each.title]["sides"].get(side)) for side in sides),
        ]
        for each in rounds
    ]
    linked_table.show("Rounds", ["Round", "Trained on", *(_TITLES[side] for side in sides)], rows)
    with st.container(gap="xsmall"):
        if lead == "trained-on":
            st.warning("It has played only tasks that it was trained on, which are no test of it.")
        elif len(points) > 1:
            charts.show_linked(_chart(points), "rounds", "Round", f"Success on {_TITLES[lead].lower()}", 240)
            if len({stats["task_set"] for stats in points.values()}) > 1:
                st.caption(
                    "The rounds did not all play the same tasks. Compare two to pair them task by task."
                )


def _figure(stats: Json | None) -> Entry:
    if stats is None:
        return "-"
    rate, where = stats["success_rate"], stats["filter"]
    lines = [Cell("unknown")]
    if rate is not None:
        lines = [Cell(percent(rate), review_url(where, "success:true" if rate else ""), share=rate)]
    if stats["low"] is not None:
        lines.append(Cell("", note=interval(Estimate(rate, stats["low"], stats["high"]))))
    lines.append(Cell(plural(stats["tasks"], "task"), review_url(where)))
    if rates := [percent(seed["rate"]) for seed in stats["seeds"] if seed["rate"] is not None]:
        lines.append(Cell("", note=f"seeds: {', '.join(rates)}"))
    if stats["void"]:
        lines.append(Cell(f"{stats['void']:,} void", review_url(where, "outcome:void")))
    if stats["cost_per_solved_task"]:
        lines.append(Cell("", note=f"{dollars(stats['cost_per_solved_task'])} of its own a solved task"))
    return lines


def _chart(points: dict[str, Json]) -> go.Figure:
    rates, colour = [stats["success_rate"] for stats in points.values()], charts.policy_colours()
    above = [stats["high"] and stats["high"] - stats["success_rate"] for stats in points.values()]
    below = [
        None if stats["low"] is None else stats["success_rate"] - stats["low"] for stats in points.values()
    ]
    line = go.Scatter(
        x=[chart_text(title) for title in points],
        y=rates,
        error_y={"array": above, "arrayminus": below, "color": charts.GREY},
        customdata=[[stats["filter"]] for stats in points.values()],
        marker={"color": [colour(f"llm:{title}") for title in points], "size": 11},
        line_color=charts.GREY,
        mode="lines+markers",
        hovertemplate="%{x}: %{y:.1%}<extra></extra>",
    )
    return go.Figure(line, {"xaxis_type": "category", "yaxis": {"tickformat": ".0%", "range": [0, 1.02]}})


def _runs(runs: list[Json]) -> None:
    if not runs:
        return
    sides = [side for side in SIDES if any(side in run["sides"] for run in runs)]
    st.markdown("**Its evaluations**")
    rows: list[list[Entry]] = [
        [
            Cell(f"Run {run['run']}", page_url("run", run=run["run"]), _about(run)),
            *(_figure(run["sides"].get(side)) for side in sides),
        ]
        for run in runs[:RUNS_SHOWN]
    ]
    linked_table.show("Evaluations", ["Run", *(_TITLES[side] for side in sides)], rows)
    if len(runs) > RUNS_SHOWN:
        st.caption(f"Its latest {RUNS_SHOWN} runs. The rounds above count up to {RUNS_COUNTED}.")


def _about(run: Json) -> str:
    return str(run["env"]) if run.get("seed") is None else f"{run['env']}, seed {run['seed']}"


@st.dialog("Delete this model?")
def _confirm_delete(model: SavedModel) -> None:
    st.write(plain(f"No form will offer {model.title} any more. {what_stays(model)}"))
    if st.button(plain(f"Delete {model.title}"), type="primary"):
        with showing_errors():
            delete_model(context.db(), model.title)
            visits.current().change("model", None)
            announce(f"Deleted the model {model.title}.")
