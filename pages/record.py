"""Record any agent, by pointing its base URL at Rollbook."""

import shlex
import socket

import streamlit as st

from rollbook.backend.llm.settings import normal_url
from rollbook.backend.recording.proxy import process
from rollbook.backend.recording.proxy.settings import (
    DEFAULT_NAME,
    RecordingSettings,
)
from rollbook.backend.review.episodes import count_episodes
from rollbook.backend.system import token
from rollbook.backend.system.ports import LOOPBACK
from rollbook.db.errors import RollbookError
from rollbook.db.jobs.runs import Run, get_run, recent_runs
from rollbook.db.recorded import PROXY
from rollbook.db.recorded.endings import waiting_scores
from rollbook.pages.components import clicks, context, frame, inputs, job_status, run_status
from rollbook.pages.components.downloads import DownloadButton
from rollbook.pages.components.text import plain, showing_errors

RUNS_LOOKED_AT = 20
_ANYWHERE = "0.0.0.0"
_CLIENTS = {
    "OpenAI SDK": "OPENAI_BASE_URL={url}/v1 python my_agent.py",
    "Anthropic SDK": "ANTHROPIC_BASE_URL={url} python my_agent.py",
    "Claude Code": "ANTHROPIC_BASE_URL={url} claude",
    "Codex": "codex -c model_provider=rollbook \\\n  -c \"model_providers.rollbook={{name='Rollbook', "
    "base_url='{url}/v1', env_key='OPENAI_API_KEY'}}\"",
    "LiteLLM": "OPENAI_API_BASE={url}/v1 ANTHROPIC_API_BASE={url} python my_agent.py",
}
_SCORING = """OPENAI_BASE_URL={url}/s/try-1/v1 python my_agent.py
curl {url}/rollbook/score -d '{{"session": "try-1", "reward": 1, "success": true}}'"""
_TRL = "GRPOTrainer(model, reward_funcs=rollbook.record_rewards([correct, short]), ...)"


def render() -> None:
    runs = recent_runs(context.db(), RUNS_LOOKED_AT, PROXY)
    active = [run for run in runs if run.active]
    left, right = st.columns([2, 3], gap="large")
    with left:
        st.subheader("New recording", anchor=False)
        upstream = _form(is_first=not active)
        with st.container():
            _one_line(upstream)
        with st.expander("Record TRL's GRPO trainer instead"):
            st.code(_TRL, "python", wrap_lines=True)
    with right:
        for run in active or runs[:1]:
            st.fragment(_card, run_every=1 if run.active else None)(run.id, run.active)
        # The recorder of one command ends with it, so no other agent should be sent there.
        if open_to_all := [run for run in active if "program" not in run.plan]:
            _how_to_connect(open_to_all[0])
        elif not runs:
            st.info(
                "Start a recording, and give its URL to your agent in place of the provider's. "
                "Calls and keys pass through unchanged, and each conversation becomes an episode."
            )


def _one_line(upstream: str | None) -> None:
    """A page cannot start a command, so it shows what to type."""
    try:
        url = normal_url(upstream or "")
    except RollbookError:
        # A command with an example in it would send the agent's calls and key to a provider that nobody chose.
        st.caption("Type the upstream's URL to get a command that runs your agent from a terminal.")
        return
    start = shlex.join(["rollbook", "record", "--upstream", url])
    st.caption("Or run your agent from a terminal, with its base URLs set for it:")
    st.code(f"{start} -- python my_agent.py", "bash", wrap_lines=True)
    with st.expander("Grade it on a task file"):
        st.caption("It gets each task on stdin, and what it prints is graded. The Run page follows it.")
        st.code(f"{start} --tasks tasks.jsonl --attempts 4 -- python my_agent.py", "bash", wrap_lines=True)


def _form(is_first: bool) -> str | None:
    """Returns the upstream that is typed."""
    about = "The provider's base URL, as its own client takes it, such as https://api.anthropic.com."
    upstream = inputs.address("Upstream", "upstream", placeholder="https://api.openai.com/v1", help=about)
    with st.container(horizontal=True):
        about = "The episodes' environment, as in env:recorded."
        name = inputs.text("Name", "name", DEFAULT_NAME, help=about)
        port, quiet = (inputs.field(RecordingSettings, option) for option in ("port", "quiet"))
    is_open = token.is_set() and inputs.switch("Reachable from other machines, with the token", "open")
    if not st.button(
        "Start recording", type="primary" if is_first else "secondary", icon=":material/fiber_manual_record:"
    ):
        return upstream
    with showing_errors():
        inputs.check()
        if not upstream:
            raise RollbookError("Give the upstream: the URL that your agent calls now.")
        host = _ANYWHERE if is_open else LOOPBACK
        settings = RecordingSettings(
            upstream=upstream, host=host, port=port, name=name.strip() or DEFAULT_NAME, quiet=quiet
        )
        clicks.once(("record", settings), lambda: process.start(context.db(), settings), busy="Starting")
    return upstream


def _card(run_id: int, was_active: bool) -> None:
    under_way = count_episodes(context.db(), f"run:{run_id} status:running")
    run = get_run(context.db(), run_id)
    if was_active and not run.active:
        st.rerun()
    with st.container(border=True):
        with frame.buttons_beside(run_status.title(run)):
            if run.active:
                job_status.stop_button(run.job)
            if under_way or run.tally.episodes:
                frame.link("review", "Review", q=f"run:{run.id}")
        st.caption(plain(f"{run.plan['url']} passes calls on to {run.plan['upstream']}"))
        with st.container(horizontal=True):
            st.metric("Calls", f"{run_status.recorded_calls(run):,}")
            st.metric("Open episodes", f"{under_way:,}")
            st.metric("Ended", f"{run.tally.episodes:,}")
            st.metric("Not recorded", f"{run.job.result.get('lost', 0):,}")
        run_status.message(run)
        with st.container():
            if not run.active and run.tally.episodes:
                about = "As JSONL, without any that you have labelled bad."
                button = DownloadButton(
                    "Download the conversations", f"all-{run.id}", type="primary", help=about
                )
                button.serve(options={"where": f"run:{run.id} -label:bad"})
            elif run.active and under_way:
                st.caption("Press Stop to end the open episodes, and to download them.")
        if waiting := waiting_scores(context.db()):
            st.caption(
                f"Scores that wait for their episode to end: {len(waiting):,}, such as for {plain(', '.join(waiting[:3]))}. "
                "One with a mistyped name waits for ever."
            )


def _how_to_connect(run: Run) -> None:
    url = run.plan["url"]
    if run.plan["host"] == _ANYWHERE:
        url = url.replace(LOOPBACK, socket.gethostname())
    if token.is_set():
        url += "/t/$ROLLBOOK_TOKEN"
    *tabs, scoring = st.tabs([*_CLIENTS, "Rewards"])
    for tab, line in zip(tabs, _CLIENTS.values(), strict=True):
        tab.code(line.format(url=url), "bash", wrap_lines=True)
    scoring.caption("Name the session in the URL, and score it before or after its last call.")
    scoring.code(_SCORING.format(url=url), "bash", wrap_lines=True)
