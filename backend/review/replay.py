"""An episode as `rollbook show --json` prints it and as the Review page replays it."""

from collections.abc import Sequence
from contextlib import suppress

from rollbook.backend.analysis.repairs import diagnose
from rollbook.backend.analysis.takeovers import context_steps, is_takeover
from rollbook.backend.analysis.verdicts import Verdicts
from rollbook.backend.core.grids import grid_rows
from rollbook.backend.core.memo import by_identity
from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.llm.template_rows import message_row
from rollbook.backend.review import states
from rollbook.db import judgements
from rollbook.db.database import Database
from rollbook.db.derived.quality import stored as quality
from rollbook.db.episodes import repairs
from rollbook.db.episodes.branches import working_parts
from rollbook.db.episodes.queries import existing_ids, forks_of, load_episodes, no_such_episode
from rollbook.db.errors import ProfileError
from rollbook.db.records import EnvSpec, Episode, Json, Judgement, Message, Step
from rollbook.db.records.calls import calls_of
from rollbook.db.records.findings import expected_calls, findings_of, unexpected_arguments
from rollbook.db.records.tries import Try


def replays(
    db: Database, ids: Sequence[int], *, whole_state: bool = True, joined: bool = False
) -> list[Json]:
    """A state can take megabytes, so a page asks for a table of its changes in its place.

    With `joined`, a root comes with the turns of its line.
    """
    said, template_of = judgements.history(db, ids), by_identity(Template)
    standings, verdicts = quality.of_episodes(db, ids), Verdicts(db)
    branches = repairs.played_from(db, ids)
    with db.read() as connection:
        episodes = load_episodes(db, connection, ids)
        if joined:
            episodes = (Try(root, working_parts(db, connection, root.id or 0)).whole() for root in episodes)
        return [
            _replay(episode, template_of(episode.env_spec), said[episode.id or 0])
            | (states.whole(episode) if whole_state else states.in_brief(episode))
            | {"quality": standings.get(episode.id or 0), "step_quality": verdicts.of_steps(episode)}
            | _repaired(episode, branches.get(episode.id or 0, []))
            for episode in episodes
        ]


def with_relatives(db: Database, found: list[Json]) -> list[Json]:
    """Gives each replay its forks, and says whether the episode that it was forked from is gone."""
    stored = existing_ids(db, [each["parent"] for each in found if each["parent"]])
    forks = forks_of(db, [each["id"] for each in found])
    for each in found:
        each["parent_deleted"] = bool(each["parent"]) and each["parent"] not in stored
        each["forks"] = forks.get(each["id"], [])
    return found


def replay(db: Database, episode_id: int) -> Json:
    for found in replays(db, [episode_id]):
        return found
    raise no_such_episode(episode_id)


def shown_message(message: Message) -> Json:
    beside = {"masked", "meta", "images", "failed", "unread", "resent", "context", "offered", "reply_schema"}
    return message_row(message) | message.model_dump(include=beside, exclude_defaults=True)


def _replay(episode: Episode, template: Template, said: list[Judgement]) -> Json:
    template, messages, answers, fault = readable_conversation(template, episode)
    apart = {"env_spec", "policy_spec", "steps", "messages", "total_reward", "state", "changes"}
    plain = episode.model_dump(exclude=apart)
    return {
        "id": episode.id,
        "env": episode.env,
        "env_version": episode.env_spec.version,
        "policy": episode.policy,
        "policy_version": episode.policy_spec.version,
        "policy_settings": episode.policy_spec.settings,
        "return": episode.total_reward,
        **plain,
        "root": episode.root,
        "steps": [_shown_step(step) for step in episode.steps],
        "messages": [shown_message(message) for message in messages],
        "step_messages": answers,
        "judgements": [judgement.model_dump() for judgement in said],
        **({"task_set": episode.env_spec.task_set.model_dump()} if episode.env_spec.task_set else {}),
        **_as_profile_shows(template, episode, fault),
        **_what_went_wrong(episode),
        **({"takeover": True} if is_takeover(episode) else {}),
        **({"context_steps": list(steps)} if (steps := context_steps(episode)) else {}),
    }


def _shown_step(step: Step) -> Json:
    shown = {"observation": step.observation, "action": step.action, "reward": step.reward, "done": step.done}
    return shown | {"info": step.info} if step.info else shown


def _repaired(episode: Episode, branches: list[repairs.StoredBranch]) -> Json:
    if not branches:
        return {"decisive_step": None}
    found = diagnose(episode, branches)
    # Where chance is known to be hidden, the step may have been the right one.
    return {
        "decisive_step": None if episode.env_spec.hidden_chance else found.step,
        "repair": found.as_json(),
    }


def _what_went_wrong(episode: Episode) -> Json:
    calls = calls_of(episode)
    findings = findings_of(episode, calls)
    if episode.status == "running":
        findings = [finding for finding in findings if finding.kind in ("failed-call", "loop", "cut-off")]
    found = {
        "findings": [finding._asdict() for finding in findings],
        "expected_calls": [
            wanted._asdict() | {"given": unexpected_arguments(wanted, calls)}
            for wanted in expected_calls(episode, calls)
        ],
    }
    return {name: value for name, value in found.items() if value}


def _as_profile_shows(template: Template, episode: Episode, fault: str) -> Json:
    """`grids` has an entry for each step, and one for the end."""
    if not (profile := episode.env_spec.profile):
        return {}
    shown: Json = {"profile": profile.model_dump(), "profile_fault": fault or None}
    if profile.grid:
        observations = [*(step.observation for step in episode.steps), episode.final_observation]
        shown["grids"] = [drawn_grid(episode.env_spec, observation) for observation in observations]
    if profile.action_names:
        shown["named_actions"] = [template.named(step.action) for step in episode.steps]
    return shown


def drawn_grid(spec: EnvSpec, observation: Json | None) -> Json | None:
    """None where the profile has no grid, or this observation does not make one."""
    grid = spec.profile.grid if spec.profile else None
    with suppress(ProfileError):
        if grid and (rows := grid_rows(grid, observation or {})):
            return {"field": grid.field, "rows": rows, "marks": list(grid.marks)}
    return None
