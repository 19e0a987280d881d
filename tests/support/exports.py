"""Episodes that every format can write, and what an export makes of them."""

import random
import string

from rollbook.backend.exporting.export import Export
from rollbook.backend.review.labels import label_episodes
from rollbook.db.episodes.storing import add_episodes
from support.chats import answer, chat, user
from support.templates import needs, readable


def words(seed, count=80):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=5)) for _ in range(count))


def store_with_rivals(db, *tries):
    """Each is a task, a prompt and an answer. A worse answer beside it lets every format write a row."""
    for task, prompt, said in tries:
        both = [(said, 1), (words(said[:20]), -1)]
        add_episodes(
            db,
            [
                chat(user(prompt), answer(text), seen={"text": prompt}, instance=task, total_reward=reward)
                for text, reward in both
            ],
        )
    label_episodes(db, "good", where="return>0")
    label_episodes(db, "bad", where="return<0")


def written(db, name="openai", where="", **options):
    job = Export(db, where, name, **needs(name), **options)
    return "\n".join(map(readable, job.rows())), job.report
