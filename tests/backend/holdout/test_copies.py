import itertools

import pytest

from rollbook.backend.envs.shop.tasks import generate
from rollbook.backend.holdout import gists
from rollbook.backend.holdout.copies import Copies
from rollbook.backend.holdout.gists import Gist
from rollbook.db.library.tasks import Task

STORY = (
    "Mara bakes 14 loaves every morning and sells each loaf for 3 euros at the market by the river. "
    "Mara gives 2 loaves to a neighbour before she leaves. How much does she earn in a day?"
)
PASSAGE = (
    "The lighthouse on the northern cape was built of granite and first lit by oil lamps, which the keeper "
    "carried up the winding stairs each evening until a cable from the mainland brought electric light. "
)


def gist(prompt, reference=None):
    return gists.of_task(Task(number=0, id="0", prompt=prompt, reference=reference))


def is_copy(held, asked, others=()):
    return (
        Copies({"key": gist(*held)}, lambda: [gist(each) for each in others]).copied_by(gist(*asked)) == "key"
    )


@pytest.mark.parametrize(
    ("held", "asked"),
    [
        (("What is 12 + 30?", 42), ("what is 12+30", "42.0")),
        (("What is 12 + 30?", 42), ("Solve this.\nWhat is 12 + 30?\nGive 2 decimals.", None)),
        (("Solve carefully. What is 12 + 30?", 42), ("What is 12 + 30?", None)),
        (("What is 12 + 30?", 42), ("Please, what is 12 + 30 exactly?", "Add them.\n#### 42")),
        (("What is 12 + 30?", 42), ("<question>**What is 12 + 30**</question> Be brief", None)),
        (("What is 87 times 5?", 435), ("what is 87 times 5", "$435.00")),
        (("What is 87 times 5?", "435 in all"), ("Waht is 87 times 5?", 435)),
        (("How many legs have 3 cats?", None), ("How mny legs have 3 cats?", None)),
        (("Peru's capital?\nA) Paris\nB) Lima", "B"), ("Peru's capital? (A) Lima (B) Paris", "(A)")),
        (("Peru's capital?\nA) Paris\nB) Lima", "B"), ("Peru's capital?\nA) Lima\nB) Quito", "A")),
        (("Peru's capital?\nA) Paris\nB) Lima", "B"), ("Peru's capital?", None)),
        (("Add 1,200 and 7.", "1,207"), ("Add 1200 and 7", 1207)),
        (("What is the capital of Portugal?", "Lisbon"), ("What is the captial of Portugal?", None)),
        (("What is the capital of Portugal?", "Lisbon"), ("What is the capital of Portgual?", "lisbon")),
        (
            ("Tom has 3 apples and buys 4 more. How many now?", 7),
            ("Ann has 3 pears and buys 4 more. How many now?", 7),
        ),
        ((STORY, 36), (STORY.replace("Mara", "Lena"), None)),
        ((STORY, 36), (f"Example: {STORY}\nAnswer: 36\n\nWhat is 5 times 6?", 30)),
        (
            ("Largest planet?\nA) Mars\nB) Jupiter", "B"),
            ("Largest planet?\nA) Mars\nB) Jupiter\nAnswer:", "Jupiter"),
        ),
        (("東京の人口は何人ですか。", None), ("質問:東京の人口は何人ですか?", None)),
    ],
)
def test_a_near_copy_is_found(held, asked):
    assert is_copy(held, asked)


@pytest.mark.parametrize(
    ("held", "asked"),
    [
        (("What is 12 + 30?", 42), ("What is 12 + 31?", None)),
        (("What is 12 + 30?", 42), ("What is 11 + 31?", 42)),
        (("What is 12 + 30?", 42), ("What is 12 * 30?", None)),
        (("What is 12 + 30?", 42), ("What is 12 + 30 + 4?", None)),
        (("Simplify x + y.", None), ("Simplify x - y.", None)),
        (
            ("Close all of the brackets that are open in this: [ [", None),
            ("Close all of the brackets that are open in this: [ [ < (", None),
        ),
        ((f"{STORY} She has 3 ovens.", None), (f"{STORY} She has 2 ovens.", None)),
        (("Which one is a fruit?\nA) Fig\nB) Leek", "A"), ("Which one is a fruit?\nA) Plum\nB) Kale", "A")),
        (("Which one is a fruit?\nA) Fig\nB) Leek", "A"), ("Which one is a fruit?\nA) Plum\nB) Kale", None)),
        (("Add 12 and 7.", 19), ("Add 12 and 7.5.", None)),
        (("Is Paris in Europe?", "yes"), ("Is Rome in Europe?", "yes")),
        (("Is Paris north of Rome?", None), ("Is Rome north of Paris?", None)),
        (("What is the capital of Austria?", "Vienna"), ("What is the capital of Australia?", "Canberra")),
        ((STORY, 36), (STORY.replace("14", "15"), None)),
        ((PASSAGE + "What was it built of?", None), (PASSAGE + "Who carried the lamps upstairs?", None)),
    ],
)
def test_another_task_of_the_same_template_is_not(held, asked):
    assert not is_copy(held, asked)


def test_a_long_instruction_with_numbers_does_not_make_tasks_alike():
    brief = (
        "Rate the following review of a restaurant on a scale from 1 to 5, and reply with only the number: "
    )
    reviews = [
        " ".join(each)
        for each in itertools.product(("cold", "fine", "salty", "superb"), ("soup", "fish", "tea"))
    ]
    tasks = [brief + review for review in reviews]
    assert not any(is_copy((tasks[0], 3), (other, 3), tasks) for other in tasks[1:])
    assert is_copy((tasks[0], 3), (tasks[0].upper() + "!", 3), tasks)


def test_tasks_that_are_combined_from_a_few_words_are_copies_only_word_for_word():
    terms = ["true", "false", "not true", "not false"]
    tasks = [
        f"{a} {one} {b} {two} {c} is"
        for a, b, c in itertools.product(terms, repeat=3)
        for one, two in (("and", "or"), ("or", "or"))
    ]
    held = [task for task in tasks[::5] if task.startswith("not")]
    copies = Copies({task: gist(task) for task in held}, lambda: map(gist, tasks))
    assert [task for task in tasks if copies.copied_by(gist(f"Q: {task}\nA:"))] == held


def test_the_same_words_with_another_image_are_another_task():
    copies = Copies({"key": Gist("How many cats are there?", "2", ("one",))})
    assert copies.copied_by(Gist("How many cats are there", "2", ("one",))) == "key"
    assert copies.copied_by(Gist("How many cats are there?", "2", ("other",))) is None


@pytest.mark.parametrize("has_reference", [True, False])
def test_no_task_of_the_shop_passes_for_another(has_reference):
    tasks = [gists.of_task(task) for task in generate(1194)]
    copies = Copies({str(at): task for at, task in enumerate(tasks) if at % 4 == 0}, lambda: tasks)
    asked = tasks if has_reference else [task._replace(reference="") for task in tasks]
    found = [copies.copied_by(task._replace(text=f"Please: {task.text.lower()}")) for task in asked]
    assert found == [None if at % 4 else str(at) for at in range(len(tasks))]
