"""The grader `choice`."""

import re
from string import ascii_uppercase

from rollbook.backend.scoring.graders.base import Attempt, Grade, GraderError
from rollbook.backend.scoring.graders.contains import has_phrase
from rollbook.backend.scoring.graders.reading import (
    bare,
    expected,
    folded,
    marked_answers,
    marked_or_whole,
    quoted,
    references,
)

_DECORATION = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\b|\\(?=[()])|[*_`${}]")
_ALONE = re.compile(r"(?:option |choice )?[(\[]?([a-z])[)\]]?[.:]?", re.I)
_LETTER = re.compile(r"(?<![\w'\u2019°-])(?<!\w\.)([A-Z])(?![\w'\u2019+#-]|\.\w)|(?<!\w)\(([a-z])\)")
# After A or I, any other word shows the article or the pronoun.
_NEXT_WORD = re.compile(r" (?!(?:is|or|and|because|since|as|seems|fits|matches)\b)\w")
_NAMED = re.compile(r"(?:option|choice|letter|choose|pick|select|is|with|or) $", re.I)
_LEADING = re.compile(r"\(?([A-Za-z])\)|([A-Z])(?:[.:](?!\w)| [-\u2013\u2014] )")
_DISMISSED_BEFORE = re.compile(r"(?:\bnot|n't|\bthan|\bunlike) (?:option )?\(?$", re.I)
_DISMISSED_AFTER = re.compile(r"\)? is(?:n't| not| wrong| incorrect| false)")
_ALTERNATIVE = re.compile(r"\b(?:or|and|maybe|perhaps|possibly) \(?[A-Z](?:[).]|$)")
_VERDICT = re.compile(r"\b(?:correct|right|best) (?:option|choice|one) is:?(.{1,200})", re.I)
_REASON = re.compile(r"(?<=\w\w)[.!] |\b(?:because|since)\b")
_USUAL_LETTERS = ascii_uppercase[:10]


class ChoiceGrader:
    """The reply names one option, by its letter or its text, and it is the reference."""

    def grade(self, attempt: Attempt) -> Grade:
        listed = attempt.task.get("choices")
        texts = [bare(str(text)) for text in listed] if isinstance(listed, list) else []
        options = dict(zip(ascii_uppercase, texts, strict=False))
        wanted = [_reference_letter(text, options) for text in references(attempt)]
        chosen = _chosen(attempt.answer, options or dict.fromkeys([*_USUAL_LETTERS, *wanted], ""))
        if not chosen:
            return Grade(0, None, "The reply names no option.")
        if len(chosen) > 1:
            return Grade(0, ", ".join(sorted(chosen)), "The reply names several options.")
        (letter,) = chosen
        return Grade(1, letter) if letter in wanted else Grade(0, letter, expected(wanted))


def lone_letter(text: str) -> str | None:
    found = _ALONE.fullmatch(_DECORATION.sub("", text).strip())
    return found[1].upper() if found else None


def _reference_letter(reference: str, options: dict[str, str]) -> str:
    text = marked_or_whole(reference)
    letter = lone_letter(text)
    if letter and (letter in options or not options):
        return letter
    if len(named := _with_text(text, options)) == 1:
        return named.pop()
    raise GraderError(
        f"The reference {quoted(text)} is not the letter of an option"
        + (f", A to {max(options)}." if options else ". Give a letter, or a column of choices.")
    )


def _chosen(reply: str, options: dict[str, str]) -> set[str]:
    lines = [line for line in reply.splitlines() if line.strip()]
    if not lines:
        return set()
    # Here "A: Paris" is option A, and no marked answer.
    lines = [
        f"A){line[2:]}" if line.startswith("A:") and not lone_letter(line[2:]) else line for line in lines
    ]
    reply = "\n".join(lines)
    for marked in (*marked_answers(reply), *_VERDICT.findall(reply)[-1:]):
        if chosen := _named(marked, options):
            return chosen
    labelled = [line for line in lines if lone_letter(line) or _LEADING.match(_DECORATION.sub("", line))]
    if len(labelled) == 1 and (chosen := _named(labelled[0], options)):
        return chosen
    if lone_letter(lines[0]) and not any(lone_letter(line) for line in lines[1:]):
        return _named(lines[0], options)
    # A last line that only ends a list of the options concludes nothing.
    if lines[-1] not in labelled and (chosen := _named(lines[-1], options)):
        return chosen
    if lone_letter(lines[-1]) and not any(lone_letter(line) for line in lines[:-1]):
        return _named(lines[-1], options)
    return _letters(_DECORATION.sub("", reply), options) or _mentioned(reply, options)


def _named(line: str, options: dict[str, str]) -> set[str]:
    if (letter := lone_letter(line)) and letter in options:
        return {letter}
    if named := _with_text(line, options):
        return named
    text = _DECORATION.sub("", line).strip()
    leading = _LEADING.match(text)
    if leading and (letter := (leading[1] or leading[2]).upper()) in options:
        # The rest is the option's text, which may hold a letter of its own, as "Vitamin C" does.
        rest = text[leading.end() :]
        listed = re.search(r"\b[A-Z]\)", _REASON.split(rest)[0])
        hedges = (listed or _ALTERNATIVE.search(rest)) and bare(rest) != options[letter]
        return {letter} | (_letters(rest, options) if hedges else set())
    return _letters(_REASON.split(text)[0], options) or _letters(text, options) or _mentioned(line, options)


def _letters(text: str, options: dict[str, str]) -> set[str]:
    letters = set()
    for found in _LETTER.finditer(text):
        letter, before = (found[1] or found[2]).upper(), text[max(0, found.start() - 16) : found.start()]
        is_word = letter in "AI" and _NEXT_WORD.match(text, found.end())
        if is_word and (letter == "I" or not _NAMED.search(before)):
            continue
        in_option = f"{folded(before).rpartition(' ')[2]} {letter.lower()}" in options.values()
        dismissed = _DISMISSED_BEFORE.search(before) or _DISMISSED_AFTER.match(text, found.end())
        if letter in options and not in_option and not dismissed:
            letters.add(letter)
    return letters


def _with_text(text: str, options: dict[str, str]) -> set[str]:
    plain = bare(text)
    return {letter for letter, option in options.items() if option and option == plain}


def _mentioned(text: str, options: dict[str, str]) -> set[str]:
    """The options whose text appears. "York" does not count as part of "New York"."""
    rest, letters = folded(text), set()
    for letter, option in sorted(options.items(), key=lambda item: -len(item[1])):
        if option not in ("a", "i") and has_phrase(rest, option):
            if not has_phrase(rest, f"not {option}"):
                letters.add(letter)
            rest = rest.replace(option, " ")
    return letters
