from playwright.sync_api import expect

from rollbook.db.episodes.queries import find_episodes
from rollbook.db.jobs.runs import get_run, recent_runs
from support.hands import box, choose, press, settled, start_from, type_in
from support.models import scripted_model
from support.providers import DOORS, PROVIDERS, Corridor, serve_provider
from support.servers import serve_ours

APIS = {"chat": "Chat Completions", "responses": "Responses", "messages": "Anthropic Messages"}


def open_form(page, env_url):
    page.goto("/run?env=blackjack&episodes=1")
    start_from(page, "A server")
    type_in(page, "URL", f"{env_url}\n")
    choose(page, "Policy", "A language model")


def test_a_tool_episode_finishes_on_every_provider(page, db):
    with serve_ours(Corridor) as env_url:
        open_form(page, env_url)
        api, sampling = "chat", {}
        for run, (name, provider) in enumerate(PROVIDERS.items(), 1):
            with serve_provider(name) as endpoint:
                type_in(page, "Endpoint", f"{endpoint.url}\n")
                if run == 1:
                    page.get_by_text("Sampling and budget", exact=True).click()
                if provider.api != api:
                    choose(page, "API", APIS[api := provider.api])
                if provider.sampling != sampling:
                    sampling = provider.sampling
                    type_in(page, "Other sampling", "\n".join(f"{k}={v}" for k, v in sampling.items()))
                press(page, "Start run")
                expect(page.get_by_text(f"Run {run} · corridor · llm:tiny finished")).to_be_visible()
            [episode] = find_episodes(db, f"run:{run} status:finished")
            assert [step.action["arguments"]["door"] for step in episode.steps] == DOORS, name
            for notice in provider.notices:
                expect(page.get_by_text(notice)).to_have_count(1)


def test_the_form_gives_a_run_every_setting_and_refuses_bad_sampling(page, db):
    with scripted_model("<answer>Stick</answer>") as model:
        page.goto("/run?env=blackjack&episodes=1")
        choose(page, "Policy", "A language model")
        type_in(page, "Endpoint", f"{model.url}\n")
        page.get_by_text("Sampling and budget", exact=True).click()
        typed = {"Temperature": "0.5", "Token budget": "9000", "Retries": "5", "Timeout (s)": "30"}
        for label, text in (typed | {"Other sampling": "top_p"}).items():
            type_in(page, label, text)
        press(page, "Start run")
        expect(page.get_by_text("In 'Other sampling', 'top_p' is not of the form KEY=VALUE")).to_be_visible()
        settled(page)
        assert (recent_runs(db), model.requests) == ([], [])
        expect(box(page, "Retries")).to_have_value("5")
        type_in(page, "Other sampling", "top_p=0.9\nseed=null")
        press(page, "Start run")
        expect(page.get_by_text("1 of 1 episodes")).to_be_visible()
    planned = get_run(db, 1).plan["model"]
    assert (planned["token_budget"], planned["retries"], planned["timeout"]) == (9000, 5, 30)
    for request in model.requests:
        assert {name: request[name] for name in request.keys() - {"model", "messages"}} == {
            "temperature": 0.5,
            "top_p": 0.9,
        }


def test_the_form_waits_ten_minutes_sends_no_foreign_key_and_takes_no_credential(page, db):
    with scripted_model((401, {"error": "Who are you?"})) as model:
        page.goto("/run?env=blackjack&episodes=1")
        choose(page, "Policy", "A language model")
        type_in(page, "Endpoint", f"{model.url}\n")
        advice = page.get_by_text("No key was sent")
        page.get_by_text("Sampling and budget", exact=True).click()
        expect(box(page, "Timeout (s)")).to_have_value("600")
        press(page, "Start run")
        expect(advice).to_contain_text("OPENAI_API_KEY belongs to https://api.openai.com/v1")
        expect(advice).not_to_contain_text("--")
        type_in(page, "Other sampling", "api_key=tok3n9f8e7d6c5b4a")
        press(page, "Start run")
        expect(page.get_by_text("In 'Other sampling', 'api_key' holds a credential")).to_be_visible()
        settled(page)
    assert (recent_runs(db), len(model.requests), set(model.keys)) == ([], 1, {None})
