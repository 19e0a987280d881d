"""What repairing will cost, as far as the lost episodes themselves tell."""

from itertools import accumulate

from rollbook.backend.core.template import Template, readable_conversation
from rollbook.backend.formats.base import unmasked_answers
from rollbook.backend.llm.chat_api import wire_message, wire_tool
from rollbook.backend.llm.prices import Price
from rollbook.db.episodes.packing import CHARACTERS_PER_TOKEN
from rollbook.db.jsontext import as_text
from rollbook.db.records import Episode

_LEAST_REPLY_TOKENS = 100


def cost_from(episode: Episode, step: int, price: Price) -> float:
    """Returns the dollars for a branch from this step that is as long as the episode, with nothing cached."""
    template, messages, answers, _ = readable_conversation(Template(episode.env_spec), episode)
    tools = len(as_text([wire_tool(tool) for tool in episode.tools or template.tools]))
    sizes = [len(as_text(wire_message(said))) + len(said.reasoning) for said in messages]
    first = answers[step] or 0 if step < len(answers) else len(messages)
    turns = [at for at in unmasked_answers(messages) if at >= first]
    # A model that gave no answer leaves at least that one to give.
    before = list(accumulate(sizes, initial=tools))
    prompt = sum(before[at] for at in turns or [len(messages)])
    completion = sum(sizes[at] for at in turns) / CHARACTERS_PER_TOKEN or _LEAST_REPLY_TOKENS
    return price.of(prompt / CHARACTERS_PER_TOKEN, completion)
