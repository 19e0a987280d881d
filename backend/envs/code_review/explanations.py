"""Whether a finding's words are about a fault."""

import re

from rollbook.backend.envs.code_review.catalogue import Kind, kinds

MOST_KINDS = 3
"""A text that fits more kinds of fault than this is a guess at all of them, and explains none."""
_FEWEST_WORDS = 4
_LINKING_WORD = re.compile(
    r"\b(?:an?|the|is|are|be|it|its|this|that|of|to|in|on|for|with|by|from|if|when|so|but|not|can|may|will|"
    r"instead|because|via|through|without|every|each|never|should|allows?|causes?)\b"
)


def explains(text: str, kind: Kind, code: str) -> bool:
    text = " ".join(text.lower().split())
    for docstring in re.findall(r'"""(.+)"""', code):
        text = text.replace(docstring.lower(), " ")  # Quoting the code's own words shows nothing.
    if len(set(text.split())) < _FEWEST_WORDS or not _LINKING_WORD.search(text):
        return False
    fitting = [other for other in kinds().values() if all(cue.search(text) for cue in other.cues)]
    return kind in fitting and len(fitting) <= MOST_KINDS
