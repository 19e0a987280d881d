"""Questions that people and a model answer about episodes, and how far the model can be trusted."""

from collections import Counter

import plotly.graph_objects as go
import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.review.episodes import count_tries
from rollbook.backend.scoring.rubric_report import QuestionReport, RubricReport, mean_answer, rubric_report
from rollbook.backend.scoring.rubrics import CHEATING, Rubric, find_rubric, rubric_titles, usable_titles
from rollbook.backend.scoring.samples import MAX_DRAWN, Sample, current_sample, draw_sample, goes_by_answers
from rollbook.db.filters.syntax import quote
from rollbook.db.library import definitions
from rollbook.pages.components import analysis, charts, clicks, context, frame, inputs, linked_table, visits
from rollbook.pages.components.forms import causes_draft, judge_form, rubric_form
from rollbook.pages.components.linked_table import Cell, Entry, interval, joined, percent, review_url
from rollbook.pages.components.text import chart_text, plain, showing_errors

SAMPLE_SIZE = 100
_WHY = "Why did they fail?"
_TERMS = (
    "Precision: of the episodes on which the judge gave an answer, how many people gave it too. Recall: the other way "
    "round. Corrected: the rate that people would find, estimated from the judge's answers and the random sample."
)


def render() -> None:
    editing = inputs.given("edit")
    if editing == "causes":
        _why_they_failed()
    elif editing == "new" or not (rubric_titles(context.db()) or inputs.given("rubric")):
        _new_rubric(can_close=bool(editing))
    else:
        _rubric(editing)


def _why_they_failed() -> None:
    st.subheader(_WHY, anchor=False)
    st.caption(
        "A model reads a sample of the losses, and drafts a rubric of their causes for you to edit and run."
    )
    if analysis.is_empty():
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        where = analysis.choose_filter()
        st.button("Close", on_click=_edit, args=(None,))
    with showing_errors():
        causes_draft.show(where)


def _new_rubric(can_close: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("New rubric", anchor=False)
        st.button(_WHY, on_click=_edit, args=("causes",), icon=":material/troubleshoot:")
        st.button("Did the wins cheat?", on_click=_open_cheating, icon=":material/policy:")
    st.caption("A rubric asks questions about each episode. People answer by key, and a model with a quote.")
    rubric_form.show(None)
    if can_close:
        st.button("Close", on_click=_edit, args=(None,))


def _open_cheating() -> None:
    visits.current().change("rubric", find_rubric(context.db(), CHEATING).title)
    _edit(None)


def _rubric(editing: str | None) -> None:
    titles = usable_titles(context.db())
    # The shipped rubric is no default while it is unsaved, so that the URL says that it was chosen.
    default = next(iter(rubric_titles(context.db())), None)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        title = inputs.optional_choice("Rubric", "rubric", titles, default, width=220)
        rubric = find_rubric(context.db(), title or titles[0])
        sample = current_sample(context.db(), rubric)
        where = analysis.choose_filter(sample.where if sample else _usual_filter(rubric))
        st.button("Close" if editing else "Edit", on_click=_edit, args=(None if editing else "this",))
        st.button("New rubric", on_click=_edit, args=("new",))
        st.button(_WHY, on_click=_edit, args=("causes",))
    if editing:
        rubric_form.show(rubric)
        return
    version = *analysis.version(), definitions.count(context.db())
    report = _report(rubric.title, where, None, version)
    left, right = st.columns([3, 2], gap="large")
    with left:
        _answers(report, where, version)
    with right:
        _people(rubric, sample, where)
        st.subheader("Model judge", anchor=False)
        judge_form.show(rubric.title, where, judge_form.status(rubric.title))


def _usual_filter(rubric: Rubric) -> str | None:
    """The shipped rubric is about wins."""
    return "outcome:solved" if rubric.name == CHEATING else None


def _edit(what: str | None) -> None:
    visits.current().change("edit", what)


@st.cache_resource(max_entries=8, show_spinner="Counting answers")
def _report(title: str, where: str, judge: str | None, version: analysis.Version) -> RubricReport:
    return rubric_report(context.db(), find_rubric(context.db(), title), where, judge)


def _people(rubric: Rubric, sample: Sample | None, where: str) -> None:
    st.subheader("People", anchor=False)
    asking = {"rubric": rubric.title, "blind": "true"}
    if sample:
        # In random order, so that those which are answered first are a random sample too.
        drawn = joined("" if goes_by_answers(where) else where, f"drawn:{quote(rubric.name)} sort:random")
        left = count_tries(context.db(), f"{drawn} -completed-by.{rubric.title}:people")
        st.caption(
            f"The sample holds {len(sample.drawn):,} of {plural(len(sample.population), 'episode')}. "
            f"Not yet answered in full{' in this filter' if where else ''}: {left:,}."
        )
        to_do = f"-completed-by.{rubric.title}:people" if left else ""
        frame.main_link(
            "review", "Answer the sample", ":material/rate_review:", q=joined(drawn, to_do), **asking
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=110):
            size = inputs.whole("Episodes", "sample", SAMPLE_SIZE, 1, MAX_DRAWN)
        about = "Adds this many of the filter's episodes to the sample. Those that it holds stay in it."
        clicked = st.button("Draw at random", type="secondary" if sample else "primary", help=about)
        frame.link("review", "Answer any", None, q=where, **asking)
    if clicked:
        with showing_errors():
            inputs.check()
            clicks.once(
                ("draw", rubric.name, where, size),
                lambda: draw_sample(context.db(), rubric, where, size),
                lambda drawn: f"The sample holds {plural(len(drawn.drawn), 'episode')}.",
                "Drawing",
            )


def _answers(report: RubricReport, where: str, version: analysis.Version) -> None:
    st.subheader("Answers", anchor=False, help=_TERMS)
    if len(report.judges) > 1:
        judge = inputs.choice("Judge", "judge", report.judges, width=320)
        report = _report(report.rubric.title, where, judge, version)
    if report.caveat:
        st.info(plain(report.caveat))
    for each in report.questions:
        with st.container(gap="xsmall"):
            st.markdown(f"**{plain(each.question.name)}** · {plain(each.question.text[:300])}")
            if not (each.people or each.judge):
                st.caption("Nobody has answered this yet.")
                continue
            links = _Links(report, each.question.name, where)
            (_options if each.question.options else _numbers)(each, links)


class _Links:
    def __init__(self, report: RubricReport, question: str, where: str) -> None:
        self.title, self.judge, self.where = report.rubric.title, report.judge, where
        self.key = f"answer.{self.title}.{question}"

    def to(self, value: str | None, *terms: str, by_judge: bool = False) -> str:
        """The episodes with this answer, or with any."""
        who = f"answers-of:{quote(self.judge or '') if by_judge else 'people'}"
        said = f"-{self.key}:none" if value is None else f"{self.key}:{quote(value)}"
        return review_url(self.where, who, said, *terms, rubric=self.title)


def _sides(report: QuestionReport) -> list[tuple[str, dict[int, str], str]]:
    """Returns the name, the answers and the colour of people and of the judge, if they have answered."""
    sides = [("People", report.people, charts.PALETTE[0]), ("Judge", report.judge, charts.PALETTE[1])]
    return [(name, answers, colour) for name, answers, colour in sides if answers]


def _options(report: QuestionReport, links: _Links) -> None:
    rows = []
    for option in report.question.options:
        row: dict[str, Entry] = {"Answer": option}
        for name, answers, _ in _sides(report):
            count = list(answers.values()).count(option)
            row[name] = _share(count, len(answers), links.to(option, by_judge=name == "Judge"))
        if report.agreement.episodes:
            by_people, by_judge = (
                f"answered-by.{links.title}.{report.question.name}:{quote(who)}"
                for who in ("people", links.judge or "")
            )
            row["Precision"] = _agreed(
                *report.agreement.precision(option), links.to(option, by_people, by_judge=True)
            )
            row["Recall"] = _agreed(*report.agreement.recall(option), links.to(option, by_judge))
        rate = report.corrected(option)
        if rate:
            row["Corrected"] = Cell(percent(rate.value), note=interval(rate, ".0%"))
        rows.append(row)
    linked_table.show(
        f"Answers to {report.question.name}", list(rows[0]), [list(row.values()) for row in rows]
    )
    if report.agreement.episodes:
        st.caption(plain(f"{links.judge}: {report.agreement.describe()}"))
    height = 90 + 34 * len(rows)
    charts.show(_rates(report), f"rates-{report.question.name}", "Share of episodes", "Answer", height)


def _share(count: int, total: int, href: str) -> Cell:
    return Cell(f"{count / total:.0%}", href if count else "", f"{count:,}/{total:,}") if total else Cell("-")


def _agreed(count: int, total: int, href: str) -> Entry:
    """The link opens all that were checked, since the disagreements among them are what is worth reading."""
    return [Cell(f"{count / total:.0%}"), Cell(f"of {total:,}", href)] if total else "-"


def _rates(report: QuestionReport) -> go.Figure:
    options = report.question.options
    figure = go.Figure(
        layout={"yaxis": {"type": "category", "autorange": "reversed"}, "xaxis_tickformat": ".0%"}
    )
    names = list(map(chart_text, options))
    for name, answers, colour in _sides(report):
        counts = Counter(answers.values())
        shares = [counts[option] / len(answers) for option in options]
        figure.add_bar(x=shares, y=names, orientation="h", name=name, marker_color=colour)
    rates = [rate for rate in map(report.corrected, options) if rate]
    if rates:
        figure.add_bar(
            x=[rate.value for rate in rates],
            y=names,
            orientation="h",
            name="Corrected",
            marker_color=charts.PALETTE[2],
            error_x={
                "color": charts.GREY,
                "array": [(rate.high or 0) - rate.value for rate in rates],
                "arrayminus": [rate.value - (rate.low or 0) for rate in rates],
            },
        )
    return figure.update_layout(showlegend=True)


def _numbers(report: QuestionReport, links: _Links) -> None:
    row: dict[str, Entry] = {}
    figure = go.Figure(layout={"showlegend": True, "yaxis_tickformat": ".0%"})
    for name, answers, colour in _sides(report):
        href = links.to(None, by_judge=name == "Judge")
        row[f"{name}'s mean"] = Cell(f"{mean_answer(answers):.3g}", href, f"n = {len(answers):,}")
        values = list(map(float, answers.values()))
        figure.add_histogram(x=values, histnorm="probability", name=name, marker_color=colour)
    error = report.agreement.mean_error()
    if error is not None:
        row["The judge's mean error"] = Cell(f"{error:.3g}", note=f"n = {report.agreement.episodes:,}")
    mean = report.corrected()
    if mean:
        row["Corrected mean"] = Cell(f"{mean.value:.3g}", note=interval(mean, ".3g"))
    linked_table.show(f"Answers to {report.question.name}", list(row), [list(row.values())])
    charts.show(figure, f"rates-{report.question.name}", "Answer", "Share of episodes", 170)
