"""Says when a filter passes over the earlier versions of a saved model."""

from rollbook.backend.core.wording import plural
from rollbook.db.database import Database
from rollbook.db.filters.syntax import parse
from rollbook.db.library import lineage


def version_notice(db: Database, where: str) -> str:
    """Empty unless the filter names a saved model whose earlier versions have episodes too."""
    terms = [term for clause in parse(where) for term in clause if term.key == "policy" and not term.negated]
    for name in (name for term in terms for name in term.values):
        meant, others = lineage.versions_passed_over(db, name) or ("", 0)
        if others:
            return (
                f"policy:{name} means {meant}. Its other versions have {plural(others, 'episode')}, "
                f"which policy:{meant.partition('@')[0]}@* includes."
            )
    return ""
