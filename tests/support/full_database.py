"""A database with something for every page, and with all that makes a count hard: voids, forks, parts and probes."""

import random
from contextlib import chdir

from rollbook import Book
from rollbook.backend.review.answers import record_answer
from rollbook.backend.review.labels import record
from rollbook.backend.scoring.rubrics import Question, Rubric, save_rubric
from rollbook.backend.scoring.samples import draw_sample
from rollbook.backend.specialists import registry
from rollbook.db.database import Database
from rollbook.db.episodes.storing import add_episodes
from rollbook.db.judgements import append_together
from rollbook.db.records import Judgement
from support.chats import turns
from support.models import scripted_model
from support.questions import write
from support.rounds import teacher, write_tasks
from support.specialists import player_and_proposer
from support.tools import make_episode, play, rollbook
from support.trees import add_tree, ids

PLAYERS = ("optimal", "random", "dealer", *(f"checkpoint-{n}00-of-a-long-training" for n in range(1, 10)))
PAGES = (
    *("/", "/collect", "/run?env=shop", "/run?run=13", "/run?run=18", "/play?env=shop", "/record", "/import"),
    *("/review?q=env:shop", "/tasks?where=env:shop", "/tasks?where=env:sums", "/tasks?where=env:blackjack"),
    *("/tasks?where=&by=env", "/tasks?where=source:support.jsonl&by=meta.urgent", "/compare?by=kind"),
    *("/compare?a=run:13&b=run:14", "/compare?a=policy:optimal&b=policy:dealer&show=all"),
    *("/tools?where=env:shop", "/tools?where=", "/rubrics", "/ratings?arena=blackjack", "/labels", "/export"),
    *("/datasets", "/datasets?dataset=wins@1", "/models", "/models?model=teacher@1", "/prompts"),
)
"""Each page, and its other views that have numbers."""


def fill(folder):
    """Returns the path of the database."""
    path = folder / "rollbook.db"
    with chdir(folder), Database(path) as db, Book(path) as book:
        _games(db)
        _agents(db, folder)
        _rounds(book, folder)
        _reviews(db, book)
        _specialist(db, folder)
    return path


def _games(db):
    for place, name in enumerate(PLAYERS):
        policy = "optimal" if place % 3 == 0 else "random"
        play(db, policy=policy, policy_name=name, episodes=20, seed=place)


def _agents(db, folder):
    rollbook(folder, "run", "shop", "--policy", "scripted-hasty", "--episodes", "12", "--attempts", "3")
    rollbook(folder, "run", "shop", "--policy", "scripted-careful", "--episodes", "8", "--attempts", "3")
    rollbook(folder, "repair", "env:shop", "success:false", "index<9", "--policy", "scripted-careful")
    for success in (True, False):
        add_tree(db, success=success, total_reward=float(success), task=f"refund-{success}")
    add_episodes(
        db, [make_episode({"n": 1}, env="blackjack", policy="random", status="error", error="It broke.")]
    )
    logs = [
        {"messages": turns(f"Log {n}?", f"**Yes**, {n}."), "urgent": n % 2 == 0, "reward": n % 3}
        for n in range(6)
    ]
    rollbook(folder, "import", write(folder / "logs" / "support.jsonl", logs))


def _rounds(book, folder):
    tasks = write_tasks(folder / "sums.csv", 30)

    def student(request):
        if "107 " in request["messages"][-1]["content"]:
            return 400, {"error": {"message": "Refused."}}
        is_torn = "114 " in request["messages"][-1]["content"]
        return "The answer is 456. Or the answer is 3." if is_torn else teacher(request)

    rollbook(folder, "holdout", tasks, "--share", "0.3")
    with scripted_model(teacher) as large, scripted_model(student) as small:
        book.save_model("teacher", base_url=large.url, model="large", price="3,15")
        rollbook(folder, "run", tasks, "--policy", "llm:teacher", "--grader", "number", "--attempts", "2")
        for version, most in ((1, 12), (2, 30)):
            book.freeze("wins", "policy:llm:teacher success:true", validation=0.4, top=most)
            book.save_model(
                "student", base_url=small.url, model=f"small-{version}", trained_on=f"wins@{version}"
            )
            rollbook(folder, "run", tasks, "--policy", "llm:student", "--grader", "number", "--seed", version)


def _reviews(db, book):
    for reviewer, label, where in (("first", "good", "id<=6"), ("second", "bad", "id:5..9")):
        book.label(label, where=where, reviewer=reviewer)
    book.label("good", where="task:refund-True", reviewer="first")
    record(db, Judgement(kind="label", value="good", reviewer="llm:judge", source="model"), where="id:3..12")
    questions = [
        Question(name="polite", text="Is it polite?"),
        Question(name="cause", text="Why did it end?", kind="category", choices=["done", "lost", "stuck"]),
        Question(name="grade", text="How good is it?", kind="number", low=1, high=5),
    ]
    rubric = save_rubric(db, Rubric(name="support", questions=questions))
    where, chance = "env:shop parent:none", random.Random(0)
    for episode in ids(db, where):
        said = {"kind": "answer", "rubric": rubric.title, "reviewer": "llm:judge", "source": "model"}
        append_together(
            db, episode, [Judgement(**said, question=q.name, value=_any(q, chance)) for q in questions]
        )
    for place, episode in enumerate(draw_sample(db, rubric, where, 40).drawn[:36]):
        for question in questions[: 3 if place > 3 else 1]:
            record_answer(db, episode, rubric.title, question.name, _any(question, chance), reviewer="first")


def _any(question, chance):
    return chance.choice(question.options or ["1", "3", "5"])


def _specialist(db, folder):
    registry.save(db, "steady", "careful", "", "", replace=False)
    with scripted_model(player_and_proposer("careful")) as model:
        flags = (
            "--policy",
            "specialist:steady",
            "--model",
            "tiny",
            "--base-url",
            model.url,
            "--env-name",
            "cards",
        )
        rollbook(folder, "run", "blackjack", *flags)
