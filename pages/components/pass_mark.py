"""The spread of a run's returns, and the line above which its episodes count as solved."""

from functools import partial

import streamlit as st

from rollbook.backend.core.wording import plural
from rollbook.backend.review.episodes import judge_by_rule
from rollbook.backend.review.pass_marks import Spread, number_text, spread_of
from rollbook.backend.system.urls import is_url
from rollbook.db.episodes.imports import IMPORTED
from rollbook.db.errors import RollbookError
from rollbook.db.filters.keys import as_number
from rollbook.db.jobs.runs import Run
from rollbook.pages.components import analysis, clicks, context, frame
from rollbook.pages.components.charts import return_spread
from rollbook.pages.components.text import plain, show_error

_ABOUT = "An episode whose return is at least this counts as solved."


def show(run: Run) -> None:
    """Draws nothing for a run that has other verdicts."""
    is_on_a_server = run.kind == "play" and is_url(run.plan["env"])
    if run.active or run.seat or not (is_on_a_server or run.kind == IMPORTED):
        return
    version = analysis.version()
    spread = _spread(run.id, version)
    if spread is None:
        return
    if spread.unanswered == spread.episodes:
        st.info(
            "The model never answered in the form that its prompt asks for, so nothing can pass. Review shows its "
            "replies. For another form, such as free text, start a run with a new Profile, and see its tab Answer."
        )
        return
    st.markdown(_standing(spread))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        present = "" if spread.mark is None else number_text(spread.mark)
        key = f"pass-mark-{run.id}-{present}"
        typed = st.text_input("Pass mark", present, key=key, help=_ABOUT, width=140).strip()
        # It is never disabled, since a click must count for a mark that is typed and not yet entered.
        applied = st.button("Set the pass mark", key=f"set-mark-{run.id}")
        is_the_profiles = spread.rule == (run.plan.get("profile") or {}).get("success")
        can_take_off = spread.rule is not None and not is_the_profiles
        taken_off = can_take_off and st.button("Take it off", key=f"no-mark-{run.id}", type="tertiary")
    number = as_number(typed)
    mark = None if number is None else spread.rounded(number)
    # The answer comes before the chart, which would push it out of a small window.
    with st.container():
        if taken_off:
            _judge(run, None, version)
        elif mark is None and (typed or applied):
            show_error(RollbookError("'Pass mark' takes a number: the lowest return that counts as solved."))
        elif mark is not None and not spread.is_set(mark):
            if applied:
                _judge(run, spread.rule_for(mark), version)
            passing = f"{spread.passing(mark):,} of {plural(spread.episodes, 'episode')}"
            st.markdown(f"At {plain(number_text(mark))}, **{passing}** would pass. It is not set yet.")
        elif spread.rule and spread.solved:
            _lead_on(run, spread.solved)
        elif mark is None:
            st.caption("Type a return, and press Enter to see how many would pass.")
    return_spread.show(spread, mark, f"spread-{run.id}")
    if remarks := _remarks(spread, run):
        st.caption(remarks)


@st.cache_resource(max_entries=4, show_spinner=False)
def _spread(run_id: int, version: analysis.Version) -> Spread | None:
    return spread_of(context.db(), run_id)


def _standing(spread: Spread) -> str:
    if spread.mark is None:
        return "**Which returns count as solved?** These episodes have no verdict until you set a pass mark."
    passing = f"{spread.solved:,} of {plural(spread.episodes, 'episode')}"
    said = f"**{passing} passed** at the pass mark {plain(number_text(spread.mark))}."
    if others := spread.episodes - spread.judged:
        return f"{said} It has not judged {others:,} of them: set it again."
    return said


def _remarks(spread: Spread, run: Run) -> str:
    counts = {
        "Cut off, and judged by the return so far": spread.cut_off,
        "With no answer, which never pass": spread.unanswered,
        "With no return, which never pass": spread.without_return,
        "Void, and left out": run.tally.void,
    }
    return " ".join(f"{words}: {count:,}." for words, count in counts.items() if count)


def _judge(run: Run, rule: str | None, version: analysis.Version) -> None:
    judge = partial(judge_by_rule, context.db(), rule, f"run:{run.id}")
    # With the version, a mark that was just taken off can be set again at once.
    request = ("pass mark", run.id, rule, version)
    clicks.once(request, judge, lambda said: said if rule else "The pass mark is off.", "Judging")


def _lead_on(run: Run, solved: int) -> None:
    wins = f"run:{run.id} success:true"
    with st.container(horizontal=True, vertical_alignment="center"):
        frame.link("export", f"Export {plural(solved, 'win')}", ":material/download:", where=wins)
        frame.link("review", "Review the wins", q=wins)
