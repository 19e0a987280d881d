"""`rollbook success`."""

from typing import Annotated

import typer

from rollbook.backend.cli.common import Terms, filter_from, open_db, say


def success(
    terms: Terms = None,
    rule: Annotated[str | None, "A filter that the successes match, such as return>=1."] = None,
    clear: Annotated[bool, "Go back to the verdicts that they were stored with."] = False,
    return_rule: Annotated[
        str | None,
        typer.Option(
            "--return", metavar="RULE", help="Make the return by sum, last, max or a field of the last reply."
        ),
    ] = None,
) -> None:
    """Apply a success rule or a return rule to stored episodes."""
    from rollbook.backend.review.episodes import apply_return_rule, judge_by_rule
    from rollbook.db.derived.outcomes import rule_terms

    judges = clear or rule is not None
    if (clear and rule is not None) or not (judges or return_rule is not None):
        raise typer.BadParameter(
            "Give one of --rule and --clear, or --return, as in `rollbook success run:3 --rule 'return>=1'`."
        )
    if rule is not None:
        rule_terms(rule)  # A mistyped rule is refused before any return is changed.
    where = filter_from(terms)
    with open_db() as database:
        if return_rule is not None:
            say(str(apply_return_rule(database, return_rule, where)))
        if judges:
            say(judge_by_rule(database, rule, where))
