"""Follows every number that is a link, and works it out again from the episodes that the link opens."""

import re
from collections import Counter, defaultdict
from math import comb
from statistics import fmean
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from rollbook.db.episodes.queries import find_episodes
from rollbook.db.records.calls import calls_of
from support.full_database import PAGES
from support.hands import drawn

READ_LINKS = """() => [...document.querySelectorAll("[data-testid=stMain] a[href]")].map((link) => {
    const cell = link.closest("td"), table = link.closest("table"), line = link.closest(".rb-cell");
    return {
        href: link.href,
        text: (link.querySelector("p") ?? link).textContent,
        note: line?.querySelector(".rb-dim")?.textContent.trim() ?? "",
        title: line?.title ?? "",
        table: table?.ariaLabel ?? "",
        column: cell ? table.rows[0].cells[cell.cellIndex].textContent : "",
        row: cell?.parentElement.cells[0].textContent ?? "",
    };
})"""
OF_EPISODES = (
    "Episodes",
    "Labelled",
    "Good",
    "Void",
    "Own failures",
    "Unjudged",
    "Total",
    "Rows",
    "Added episodes",
)
OF_TASKS = ("Tasks", "Trained on", "Always", "Sometimes", "Never", "Added tasks")


@pytest.fixture
def db(full_db):
    return full_db


def listed(page, where):
    """What the Review page lists for a filter."""
    reply = page.request.get("/api/episodes", params={"where": where, "limit": 1000})
    assert reply.ok, reply.text()
    return reply.json()


def number(text):
    return float(re.search(r"[-+]?\d[\d,]*\.?\d*", text)[0].replace(",", ""))


def by_task(lines):
    found = defaultdict(list)
    for line in lines:
        found[line["task_key"], line["seat"]].append(line)
    return list(found.values())


def counted(lines):
    return [
        line
        for line in lines
        if line["parent"] is None and line["outcome"] != "void" and not line["extra_try"]
    ]


def mean(lines, field):
    tasks = by_task(line for line in counted(lines) if line[field] is not None)
    return fmean(fmean(line[field] for line in task) for task in tasks)


def ids(lines):
    return sorted(line["id"] for line in lines)


def check_rate(page, link, where, lines):
    """A rate opens its wins, or where there are none its losses."""
    tries = listed(page, where.removesuffix(" success:true"))
    assert 100 * mean(tries, "success") == pytest.approx(number(link["text"]), abs=0.051)
    assert ids(lines) == ids(line for line in tries if line["success"] or not number(link["text"]))


def check_passes(page, link, where, lines):
    """pass@k opens the tasks that were ever solved, and pass^k those that always were."""
    k, needs_all = int(link["column"][5:]), link["column"][4] == "^"
    tasks = by_task(
        line for line in counted(listed(page, where.rpartition(" solved:")[0])) if line["success"] is not None
    )
    wins = [(sum(line["success"] for line in task), len(task)) for task in tasks]
    chances = [
        comb(w, k) / comb(n, k) if needs_all else 1 - comb(n - w, k) / comb(n, k) for w, n in wins if n >= k
    ]
    assert 100 * fmean(chances) == pytest.approx(number(link["text"]), abs=0.051)
    assert len(by_task(lines)) == sum(w == n if needs_all else w > 0 for w, n in wins)


def check_calls(db, link, where, lines):
    """A number of calls opens the episodes that have such a call, and no other."""
    is_of_failures = link["column"] != "Calls"
    calls = [
        [
            call
            for call in calls_of(episode)
            if call.tool == link["row"] and (call.failed or not is_of_failures)
        ]
        for episode in find_episodes(db, f"id:{','.join(map(str, ids(lines)))}")
    ]
    assert all(calls)
    found = sum(map(len, calls))
    if link["column"] == "Commonest errors":
        assert len(calls) <= number(link["text"]) <= found
    else:
        assert found == number(link["note"] or link["text"])


def check_answers_mean(db, link, where, lines):
    question, source = (
        link["table"].removeprefix("Answers to "),
        "person" if "People" in link["column"] else "model",
    )
    sql = "SELECT value FROM judgement WHERE question = ? AND source = ? AND episode = ?"
    values = [float(db.value(sql, question, source, line["id"])) for line in lines]
    assert (len(values), fmean(values)) == (
        number(link["note"]),
        pytest.approx(number(link["text"]), abs=0.006),
    )


def check(page, db, link, where):
    """Returns the kind of number. One that this does not know fails the test."""
    lines, text, column = listed(page, where), link["text"], link["column"]
    if link["table"] == "Tools":
        check_calls(db, link, where, lines)
        return "calls"
    if column.endswith("'s mean"):
        check_answers_mean(db, link, where, lines)
        return "answers"
    if link["table"] == "Head to head":
        assert {line["policy"] for line in lines} == {link["row"].partition(". ")[2]}
        assert len(lines) == number(link["title"].partition(" from ")[2])
        return "matches"
    if column == "Task":
        assert len(by_task(lines)) == 1
        return "name"
    if re.fullmatch(r"\d+ ([\w-]+ )?tasks?", text) or (column in OF_TASKS and text.isdecimal()):
        assert len(by_task(lines)) == number(text)
        return "tasks"
    if not link["table"] or text.endswith(" void") or text.startswith("of ") or column in OF_EPISODES:
        assert len(lines) == number(text)
        return "episodes"
    if re.fullmatch(r"\d+( of |/)\d+", link["note"]):
        assert len(lines) == number(link["note"])
        return "share"
    if column.startswith("pass"):
        check_passes(page, link, where, lines)
        return "passes"
    if text.endswith("%"):
        check_rate(page, link, where, lines)
        return "rate"
    if re.fullmatch(r"\d+/\d+", text):
        judged = [line for line in counted(lines) if line["success"] is not None]
        assert f"{sum(line['success'] for line in judged)}/{len(judged)}" == text
        assert len(lines) - len(judged) == number(link["note"] or "0")
        return "wins"
    assert column in ("A", "B", "Of B") or column.startswith("Mean") or link["title"] == "Mean return"
    assert mean(lines, "return") == pytest.approx(number(text), abs=0.006)
    if size := re.search(r"n = (\d+)", f"{text} {link['note']}"):
        assert len(lines) == int(size[1])
    return "mean"


def test_every_linked_number_opens_exactly_what_it_counts(page, db):
    kinds, faults, to_other_pages = Counter(), [], []
    for path in PAGES:
        page.goto(path)
        drawn(page)
        for link in page.evaluate(READ_LINKS):
            target = urlsplit(link["href"])
            query = {name: values[0] for name, values in parse_qs(target.query).items()}
            is_a_number = re.search(r"(^|\s)[-+]?\d", link["text"])
            if is_a_number and target.path == "/compare":
                to_other_pages.append(link)
            elif (
                is_a_number
                and target.path in ("/review", "/export", "/run")
                and not link["text"].startswith("Run ")
            ):
                try:
                    kinds[check(page, db, link, query.get("q") or query.get("where", ""))] += 1
                except AssertionError as fault:
                    faults.append(f"{path}: {link} {str(fault)[:200]}")
    assert not faults, "\n".join(faults[:20])
    assert len(kinds) == 11 and kinds.total() > 400, kinds

    assert len(to_other_pages) > 10
    for link in to_other_pages:
        page.goto(link["href"])
        expect(page.get_by_role("table", name="Tasks").locator("tbody tr")).to_have_count(int(link["text"]))


def test_a_click_on_a_number_shows_as_many_episodes(page, db):
    for place in range(4):
        page.goto("/")
        figure = page.get_by_role("table", name="Stored").get_by_role("link").nth(place)
        count = figure.inner_text()
        figure.click()
        expect(page.locator(".rb-matches")).to_have_text(re.compile(rf"^{count} episodes"))
