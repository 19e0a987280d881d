from playwright.sync_api import expect

from rollbook.backend.envs.code_review.catalogue import snippets
from rollbook.backend.envs.code_review.review import Review
from rollbook.backend.envs.code_review.spec import read_action
from rollbook.backend.envs.code_review.variant import make_variant
from rollbook.db.episodes.storing import add_episodes
from support.review_page import open_review
from support.tools import make_episode


def store_review(db):
    variant = make_variant(next(s for s in snippets().values() if s.name == "port"), 1)
    found, _ = variant.faults
    hit = {"line": found.lines[0], "category": "maintainability", "rationale": found.why}
    false = [{"line": line, "category": "bug", "rationale": "<img src=x>"} for line in (1, 99)]
    review = Review(variant)
    first = review.observe()
    for action in (
        {"operation": "submit_findings", "findings": [hit, *false]},
        {"operation": "submit_patch", "patched_code": variant.fixed_code},
        {"operation": "finalize"},
    ):
        review.take(read_action(action))
    add_episodes(db, [make_episode(first, final_observation=review.observe())])
    return variant


def test_a_review_shows_hits_false_findings_misses_and_the_diff(page, db):
    found, missed = store_review(db).faults
    open_review(page, episode=1)
    expect(page.locator(f'[data-line="{found.lines[0]}"]')).to_contain_text("except:✓ Hit")
    expect(page.locator(f'[data-line="{missed.lines[0]}"]')).to_contain_text("○ Missed · bug · Off by one")
    expect(page.locator('[data-line="1"]')).to_contain_text("✗ False · bug · <img src=x>")
    expect(page.locator(".rb-stage")).to_contain_text("there is no line 99")
    expect(page.locator(".rb-diff-line.rb-good").first).to_have_text("+    except ValueError:")
