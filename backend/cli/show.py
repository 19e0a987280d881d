"""`rollbook show`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from rollbook.backend.cli.common import JsonOption, open_db, print_json, say
from rollbook.backend.cli.ls import COLUMNS, cell
from rollbook.db.jsontext import as_text, as_written


def show(episode_id: Annotated[int, typer.Argument(metavar="ID")], as_json: JsonOption = False) -> None:
    """Print one episode."""
    from rollbook.backend.review.replay import replay

    with open_db() as database:
        episode = replay(database, episode_id)
    if as_json:
        print_json(episode)
        return
    facts = (name for name in COLUMNS if name != "steps" and episode[name] is not None)
    say("  ".join(f"{name}: {cell(episode[name])}" for name in facts))
    rewards = {
        at: step["reward"] for at, step in zip(episode["step_messages"], episode["steps"], strict=True)
    }
    infos = _infos(episode)
    say(*_unread(episode))
    for at, message in enumerate(episode["messages"]):
        say(_message(message, rewards.get(at)), *infos.get(at, []))
    say(*infos.get(None, []))
    if "scenario" in episode:
        say(f"\n[scenario, which only the simulated user was told]\n{episode['scenario']}")
    if "state" in episode:
        changes = [
            f"{'.'.join(each['path']) or 'state'}: {as_text(each['before'])} -> {as_text(each['after'])}"
            for each in episode.get("changes", [])
        ]
        say("\n".join(["\n[changes of the state]", *(changes or ["None."])]))
    if (reference := episode.get("reference")) is not None:
        say(f"\n[reference]\n{as_written(reference)}")
    for name, score in episode.get("scores", {}).items():
        value = "failed" if score["value"] is None else f"{score['value']:g}"
        extracted = f"Extracted: {score['extracted']}" if "extracted" in score else ""
        doubt = f"Doubtful. {score['doubt']}" if "doubt" in score else ""
        say("\n".join(filter(None, [f"\n[score {name}: {value}]", extracted, score["explanation"], doubt])))
    if (final := episode["final_observation"]) and "task_set" not in episode:
        say(f"\n[final observation]\n{final.get('text') or as_text(final)}")
    if episode["error"]:
        say(f"\n[error]\n{episode['error']}")
    if repair := episode.get("repair"):
        say(f"\n[repair]\n{repair['said']}")
    if findings := episode.get("findings"):
        lines = (f"step {each['step'] + 1}: {each['kind']} {each['detail']}".strip() for each in findings)
        say("\n".join(["\n[findings]", *lines]))


def _message(message: dict[str, Any], reward: float | None) -> str:
    notes = [message["role"]]
    notes += [note for key, note in (("masked", "not trained on"), ("failed", "failed")) if message.get(key)]
    if message.get("resent"):
        notes.append("as the client sent it back")
    if message.get("meta", {}).get("simulated"):
        notes.append("simulated")
    if reward is not None:
        notes.append(f"reward {reward:g}")
    reasoning = message.get("reasoning_content")
    lines = [
        f"\n[{', '.join(notes)}]",
        reasoning and f"<think>{reasoning}</think>",
        *(
            f"(an image: {image['url'].partition(';base64,')[0][:200]})"
            for image in message.get("images", [])
        ),
        message["content"],
        *(as_text(call["function"]) for call in message.get("tool_calls", [])),
        *_unread(message),
    ]
    return "\n".join(filter(None, lines))


def _infos(episode: dict[str, Any]) -> dict[int | None, list[str]]:
    """Gives what the environment said beside each reward, by the message that took the step."""
    infos: dict[int | None, list[str]] = {}
    for number, (at, step) in enumerate(zip(episode["step_messages"], episode["steps"], strict=True), 1):
        if "info" in step:
            lines = [f"\n[info of step {number}, not shown to the model]", *_field_lines(step["info"])]
            infos.setdefault(at, []).append("\n".join(lines))
    return infos


def _field_lines(value: Any, path: str = "") -> Iterator[str]:
    """Yields a line for each field, under its dotted path."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _field_lines(item, f"{path}.{name}" if path else name)
    else:
        text = as_written(value)
        yield f"{path}: {text}".replace("\n", "\n  ")


def _unread(holder: dict[str, Any]) -> list[str]:
    return [
        f"({'incomplete without' if part.get('needed') else 'not understood:'} {part['what']})"
        for part in holder.get("unread", [])
    ]
