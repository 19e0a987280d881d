"""What the columns of task files are called, and what a name says about its column."""

import re
from functools import lru_cache

from rollbook.backend.scoring.graders import expectation
from rollbook.backend.tasks.cells import plain

TEST_NAMES = ("test_list", "tests", "test")
USUAL_NAMES = {
    "prompt": ("prompt", "question", "input", "problem", "instruction", "query", "messages", "conversations"),
    "reference": (
        *("answer", "target", "reference", "expected", "expected_answer", "expected_output", "ground_truth"),
        *("reward_model.ground_truth", "gold", "ideal", "correct_answer", "final_answer", "answerKey"),
        *TEST_NAMES,
    ),
    "id": ("id", "task_id", "unique_id", "uid", "question_id", "problem_id"),
    "system": ("system", "system_prompt"),
    "choices": ("choices", "options"),
}
WEAK_NAMES = {
    "prompt": ("text", "task"),
    "reference": ("solution", "output", "label", "response", "completion"),
}
"""These often mean something else, so they count only where no other name is found."""

RARE_PROMPTS = ("question.stem", "question_text", "question_content", "problem_text", "problem_statement")
STEMS = ("stem", "sentence", "goal", "ctx", "startphrase", "context", "premise")
"""These are a whole question only where options follow them."""
INNER_PROMPTS = ("stem", "text", "question")
"""The keys under which an object holds its question."""

POINTERS = (
    *("answer_idx", "answer_index", "answer_label", "answer_letter", "correct_option", "correct_choice"),
    *("correct_index", "correct_answer_num", "gold_label", "gold_index", "cop", "label", "correct", "key"),
)
"""These say which option is the right one."""
RARE_REFERENCES = (
    *("best_answer", "right_answer", "gold_answer", "true_answer", "reference_answer", "answer_text"),
    *("answers", "correct_answers", "gold_answers", "golden_answers", "targets", "references"),
    "final_decision",
)
FURTHER_ANSWERS = ("correct_answers", "answer_aliases", "aliases", "acceptable_answers")
"""These list more right answers beside the reference."""

RARE_CHOICES = ("endings", "answer_choices", "answer_options", "multiple_choice_targets")
SCORED_CHOICES = ("target_scores", "mc1_targets", "mc2_targets")
WRONG_ANSWERS = ("distractor", "incorrect_answer", "wrong_answer", "incorrect", "wrong")

IMAGES = (
    *("image", "images", "decoded_image", "img", "picture", "photo", "figure", "diagram", "screenshot"),
    *("image_base64", "image_data", "image_path", "image_paths", "image_file", "img_path"),
    *("image_url", "image_urls", "img_url"),
)

INSTRUCTIONS = ("task_prefix", "instructions")
BACKGROUND = ("context", "contexts", "passage", "passages", "premise", "background")
"""A question makes no sense without these."""
WRITINGS = ("article", "story", "body", "paragraph", "para", "document", "table")
"""These are what a question is about, but also what a prompt may ask a model to write."""
ENDINGS = ("hypothesis", "starter_code", "function_signature")
"""These follow the question."""
MEASURES = ("unit", "units", "precision")
"""These say how a number is to be given."""
LABELLED = (*MEASURES, "hint", "hypothesis")
"""In a prompt, these would mean little without their names."""
SCENARIOS = ("scenario", "user_scenario")
"""What a simulated user is told."""
HIDDEN = ("scenario", "user_scenario", "persona", "setup", "initial_state", "secret", "secret_word")
"""These set a task up, and are not for its player."""


def _words(words: str) -> re.Pattern[str]:
    """Returns a pattern for any of these as a word of a name, also in the plural."""
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words.split())})s?(?![a-z])")


GIVES_AWAY = _words(
    r"[a-z]*answer[a-z]* [a-z]*solution[a-z]* ans sol rationale explanation exp reason reasoning cot "
    r"thought thinking proof derivation working step decomposition equation formula program code sql patch "
    r"(?:in)?correct wrong distractor right gold golden truth target label expected reference ideal "
    r"alias(?:es)? evidence fact support supporting justification lecture test rubric criteria result "
    r"output response reply replies says said completion generation generated prediction pred chosen "
    r"rejected standin judge judge?ment verdict critique feedback"
)
"""An answer, the way to it, or what someone else replied."""
DESCRIBES = _words(
    r"id uid uuid idx index subject topic category categories subcategory (?:sub)?domain (?:sub)?field type "
    r"kind tag keyword skill concept level difficulty grade score source src origin url link website title "
    r"name author writer annotator validator by licen[cs]e citation canary split dataset version date year "
    r"language lang note comment remark meta metadata info model grader count length num"
)
"""Bookkeeping, which no question needs."""
OTHER_WORDING = _words("original orig revision revised raw old template paraphrase paraphrased")
_ASKS = re.compile(
    r"(?:context|passage|article|story|stories|paragraph|document|premise|hypothesis|table|hint|excerpt"
    r"|snippet|dialog|dialogue|transcript|schema|constraint|background|instruction|option|choice)s?[0-9]*$"
)


def is_among(column: str, names: tuple[str, ...]) -> bool:
    """Returns whether a column, or the last part of a dotted one, has one of the names."""
    return plain(column.rpartition(".")[2]) in map(plain, names)


@lru_cache(4096)
def is_expectation(column: str) -> bool:
    """Returns whether a column, or the one that it is a part of, says what is to be done."""
    return is_among(column.partition(".")[0], expectation.COLUMNS)


def is_named_like_a_question(column: str) -> bool:
    return bool(_ASKS.search(plain(column))) or is_among(column, WRITINGS + ENDINGS + INSTRUCTIONS)
