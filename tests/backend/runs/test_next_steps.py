from rollbook import Book
from rollbook.backend.runs import examples
from rollbook.backend.runs.next_steps import next_steps
from support.models import scripted_model
from support.rounds import teacher, write_tasks
from support.tools import play, rollbook


def test_the_next_steps_follow_a_round_and_leave_the_examples_out_of_it(db, tmp_path):
    def steps():
        return {step.kind: step.episodes or step.subject for step in next_steps(db)}

    def run(name, side):
        rollbook(tmp_path, "run", tasks, "--policy", f"llm:{name}", "--grader", "number", "--split", side)

    assert steps() == {}
    tasks = write_tasks(tmp_path / "sums.csv", 30)
    rollbook(tmp_path, "holdout", tasks, "--share", "0.3")
    with Book(db.path) as book, scripted_model(teacher) as large, scripted_model("It is 0.") as small:
        book.save_model("teacher", base_url=large.url, model="large")
        run("teacher", "train")
        play(db, about=examples.ABOUT)
        wins, played = book.count("env:sums success:true"), book.count("env:sums")
        assert steps() == {"teach": played - wins, "freeze": wins, "label": played}

        book.freeze("wins", "env:sums success:true")
        book.label("good", where="env:sums success:true")
        book.label("bad", where="env:sums success:false")
        assert steps() == {"train": "wins@1", "teach": played - wins}

        book.save_model("student", base_url=small.url, model="small", trained_on="wins@1")
        run("student", "train")
        assert steps().items() >= {"evaluate": "llm:student@1", "teach": played}.items()
        run("student", "held-out")
        assert steps().keys().isdisjoint({"evaluate", "train"}) and steps()["teach"] == played
        run("teacher", "train")
        assert steps()["extend"] == wins
