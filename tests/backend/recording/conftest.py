import pytest

from rollbook.db.episodes.queries import find_episodes
from support.model_bodies import chat_body
from support.streaming import PATHS, provider, recording


class Rig:
    """A recorder in front of a provider that says what it is told to."""

    def __init__(self, db, upstream, job):
        self.db, self.upstream, self.job, self.client = db, upstream, job, job.client

    def ask(self, messages, reply, *, api="chat", session=None, headers=None, **fields):
        """`reply` is a text, a whole body or a `Response`."""
        self.upstream.answer = lambda _: chat_body({"content": reply}) if isinstance(reply, str) else reply
        body = {"model": "tiny", "input" if api == "responses" else "messages": messages, **fields}
        return self.client.post((f"/s/{session}" if session else "") + PATHS[api], json=body, headers=headers)

    def score(self, **fields):
        return self.client.post("/rollbook/score", json=fields)

    def episodes(self):
        """Once the recorder has stopped."""
        self.job.finish()
        assert self.job.counts.last_loss == ""
        return list(find_episodes(self.db))

    def texts(self):
        """Of each episode, with the answers that are not trained on in brackets."""
        return [
            [f"[{m.content}]" if m.masked else m.content for m in each.messages] for each in self.episodes()
        ]


@pytest.fixture
def rig(db):
    with provider() as upstream, recording(db, upstream.url) as job:
        yield Rig(db, upstream, job)
