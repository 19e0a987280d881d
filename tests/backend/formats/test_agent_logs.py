import json
import zipfile

import pytest

from rollbook.backend.formats.agents.atif import AtifReader, AtifWriter
from rollbook.backend.formats.agents.swe_agent import SweAgent
from rollbook.backend.formats.base import Chat
from rollbook.backend.formats.benchmarks.inspect_log import InspectLog
from rollbook.backend.formats.benchmarks.openenv_collect import OpenEnvCollect
from rollbook.backend.formats.benchmarks.tau_bench import TauBench
from rollbook.backend.formats.benchmarks.verifiers import Verifiers
from rollbook.backend.formats.options import ExportOptions
from rollbook.backend.formats.reader import BadRecord
from rollbook.backend.system.reading.documents import documents
from rollbook.backend.system.reading.sources import sources
from support.log_records import (
    ANSWER,
    ASK,
    ATIF,
    CALL,
    CALLING,
    COLLECTED,
    HEADER,
    MINI,
    MINI_CHAT,
    PIXEL,
    RESULT,
    RICH_SAMPLE,
    ROLLOUT,
    SAMPLE,
    SCORED_ROLLOUT,
    SWE,
    SWE_WITHOUT_DEMO,
    TAU,
    TAU_TASK,
    TRACES,
)

KINDS = (AtifReader, InspectLog, Verifiers, SweAgent, TauBench, OpenEnvCollect)


def claimants(document):
    return [kind for kind in KINDS if kind().fits(document)]


def found_in(path):
    found = []
    for source in sources(path):
        for document in documents(source):
            for kind in claimants(document.value):
                found += kind().read(document.value, source)
    return found


def episodes_in(path):
    return [episode for found in found_in(path) for episode in found.episodes]


@pytest.fixture
def read(tmp_path):
    def episodes(document, name="log.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return episodes_in(tmp_path / name)

    return episodes


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, ANSWER], "id": 1, "reward": 1, "episode_id": 4},
        {"prompt": [ASK], "completion": [ANSWER], "reward": 1, "label": True},
        {"conversations": [{"from": "human", "value": "Hi"}]},
        {"task_id": "easy", "snippet_id": "s", "steps": [{"action": {}}]},
        {"id": 1, "epoch": 1, "input": "A summary", "target": "5", "scores": {}},
    ],
)
def test_other_formats_are_left_alone(row):
    assert claimants(row) == []


def test_atif_keeps_calls_masks_copied_context_and_splits_off_subagents(read):
    main, aide = read(ATIF)
    assert [said.role for said in main.messages] == [
        "user",
        "assistant",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert [said.masked for said in main.messages[1:3]] == [True, False]
    assert (main.messages[2].reasoning, main.messages[2].tool_calls[0].arguments) == ("Halve it", {"n": 5})
    assert ([step.reward for step in main.steps], main.total_reward) == ([None, 0.5, None], 0.5)
    assert (main.policy, main.success, main.tools[0].name) == ("small", None, "guess")
    assert main.meta["continued_trajectory_ref"] == "../next.json"
    assert (aide.policy, aide.total_reward, aide.meta["subagent_of"]) == ("aide", None, "s")


def test_our_own_atif_export_comes_back_the_same(read):
    def exported(episode):
        answers = [step.message for step in episode.steps]
        return (
            AtifWriter(ExportOptions())
            .rows(Chat(episode, episode.messages, answers, episode.tools, set(), list))[0]
            .data
        )

    [played] = read(TAU)
    played.steps[0].reward, played.total_reward = -0.25, 3.0
    [back] = read(exported(played))
    assert (back.env, back.total_reward, back.success) == ("tau-bench", 3.0, True)
    assert exported(back) == exported(played)


def test_inspect_resolves_attachments_and_finds_tools_in_events(read):
    [episode] = read(HEADER | {"samples": [SAMPLE]})
    shot, ask, calling, result = episode.messages
    assert (shot.masked, ask.content, calling.reasoning) == (True, "Pick 1-9", "Halve it")
    assert (result.name, result.content, episode.tools[0].description) == (
        "guess",
        "too slow",
        "Try a number",
    )
    assert (episode.env, episode.policy, episode.instance, episode.attempt) == ("guessing", "small", "7", 1)
    assert "attachments" not in episode.meta


@pytest.mark.parametrize(
    ("value", "reward", "success"),
    [
        ("C", 1, True),
        ("I", 0, False),
        ("P", 0.5, None),
        (1, 1, None),
        (True, 1, True),
        (False, 0, False),
        ({"a": 1}, None, None),
        ("?", None, None),
    ],
)
def test_only_a_boolean_or_a_grade_of_c_or_i_states_success(read, value, reward, success):
    [episode] = read(HEADER | {"samples": [SAMPLE | {"scores": {"s": {"value": value}}}]})
    assert (episode.total_reward, episode.success) == (reward, success)


@pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
def test_an_inspect_sample_is_the_same_from_an_archive_and_from_json(tmp_path, header):
    (tmp_path / "log.json").write_text(json.dumps(HEADER | {"samples": [SAMPLE]}))
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("samples/7_epoch_2.json", json.dumps(SAMPLE))
        archive.writestr(header, json.dumps(HEADER))
    [plain], [zipped] = found_in(tmp_path / "log.json"), found_in(tmp_path / "log.eval")
    zipped.episodes[0].created_at = plain.episodes[0].created_at
    assert plain == zipped


def test_a_bad_inspect_sample_leaves_the_others(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps(HEADER | {"samples": [SAMPLE | {"epoch": "x"}, SAMPLE]}))
    bad, good = found_in(tmp_path / "log.json")
    assert "sample 1: 'epoch' must be" in str(bad)
    assert len(good.episodes) == 1


def test_a_rollout_masks_its_prompt_and_takes_names_from_its_metadata(read, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/metadata.json").write_text(json.dumps({"env_id": "guessing", "model": "small"}))
    read(ROLLOUT, "run/results.jsonl")
    [episode] = episodes_in(tmp_path / "run")
    assert [said.masked for said in episode.messages] == [False, True, False, False, False]
    assert (episode.env, episode.policy, episode.instance) == ("guessing", "small", "0")
    assert (episode.total_reward, episode.success, episode.tools[0].name) == (1.0, None, "guess")


def test_rollouts_of_unnamed_environments_do_not_share_an_instance(read):
    assert read(ROLLOUT)[0].instance != read(ROLLOUT | {"prompt": "Another"})[0].instance


def test_a_tree_gives_one_episode_a_leaf(read):
    given, sampled = read(TRACES)
    assert [said.masked for said in given.messages] == [False, True]
    assert [said.role for said in sampled.messages] == ["user", "assistant", "tool"]
    assert (sampled.env, sampled.policy, sampled.instance) == ("guessing", "small", "0")
    assert (sampled.total_reward, sampled.status) == (0.75, "finished")


def test_a_tree_that_would_fill_the_memory_is_refused(read):
    trunk = [{"message": ASK}] + [{"parent": at, "message": ASK} for at in range(500)]
    with pytest.raises(BadRecord, match="more than 200,000 messages"):
        read(TRACES | {"traces": [{"nodes": trunk + [{"parent": 500, "message": ANSWER}] * 500}]})


def test_swe_agent_masks_demonstrations_and_numbers_its_attempts(read):
    first, second = read({"attempts": [SWE, SWE]})
    assert (first.policy, first.instance, first.total_reward, second.attempt) == ("small", "p1", None, 1)
    assert (first.messages[0].masked, first.messages[-1].tool_call_id) == (True, "c1")
    assert first.meta["info"]["submission"] == "diff"


def test_mini_swe_agent_reads_responses_items_and_keeps_its_exit_apart(read):
    [episode] = read(MINI)
    _, calling, result = episode.messages
    assert (calling.tool_calls[0].id, result.tool_call_id, result.content) == ("c2", "c2", "correct")
    assert (episode.policy, episode.instance, episode.status) == ("small", "p2", "truncated")


def test_tau_bench_states_success_and_its_python_arguments_become_objects(read):
    calls = [CALL | {"arguments": "{'n': 5}"}, CALL | {"arguments": "five("}]
    [episode] = read(TAU | {"traj": [ASK, CALLING | {"tool_calls": calls}]})
    assert [call.arguments for call in episode.messages[1].tool_calls] == [{"n": 5}, "five("]
    assert (episode.success, episode.instance, episode.attempt) == (True, "0", 3)


def test_collected_episodes_group_by_task_and_are_truncated_unless_done(read):
    [one], [other] = read(COLLECTED | {"task": "a"}), read(COLLECTED | {"task": "b"})
    assert (one.task, one.status, one.total_reward, one.success) == ("a", "truncated", 1.0, None)
    assert one.instance != other.instance


@pytest.mark.parametrize(
    "record",
    [
        HEADER | {"samples": [SAMPLE | {"messages": [], "scores": None, "error": {"message": "boom"}}]},
        ROLLOUT | {"completion": None, "reward": None, "error": {"error": "boom"}},
        TRACES | {"ok": False, "traces": [], "errors": [{"type": "Fault", "message": "boom"}]},
        {"history": [], "info": {"exit_status": "boom"}},
        TAU | {"reward": 0.0, "traj": [], "info": {"error": "boom"}},
    ],
)
def test_an_error_record_is_an_error_and_no_loss(read, record):
    [episode] = read(record)
    assert (episode.status, episode.error) == ("error", "boom")
    assert (episode.total_reward, episode.success) == (None, None)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (ATIF | {"schema_version": "ATIF-v2.0"}, "'schema_version' must be"),
        (ATIF | {"steps": [{"source": "agent", "message": 3}]}, "step 1: 'message' must be"),
        (ROLLOUT | {"reward": "high"}, "'reward' must be a number"),
        (TRACES | {"traces": [{"nodes": [{"parent": 0, "message": ASK}]}]}, "node 0: 'parent' must be"),
        (SWE | {"history": "text"}, "'history' must be a list"),
        (TAU | {"trial": 2**70}, "'trial' must be from 0"),
        (COLLECTED | {"done": []}, "'done' must be true or false"),
    ],
)
def test_a_wrong_type_names_its_field(read, record, message):
    with pytest.raises(BadRecord, match=message):
        read(record)


def test_every_inspect_scorer_is_a_score_and_the_target_is_the_reference(read):
    [episode] = read(HEADER | {"samples": [RICH_SAMPLE]})
    values = {name: score.value for name, score in episode.scores.items()}
    assert values == {"right": 1, "style.brief": 0.5, "style.tone": 1}
    assert (episode.scores["right"].explanation, episode.scores["right"].extracted) == ("It matches", "A dot")
    assert (episode.task, episode.reference) == ("dot", ["a dot", "a point"])
    assert (episode.usage.prompt_tokens, episode.usage.completion_tokens) == (7, 3)


def test_inspect_keeps_images_summaries_and_failures(read):
    _, ask, calling, broken, _, sound, _ = read(RICH_SAMPLE)[0].messages
    assert [(image.url, image.at) for image in ask.images] == [(PIXEL, len("What is"))]
    assert (calling.reasoning, calling.content) == ("Zoom in", "One moment.Zooming.")
    assert [(part.value["result"], part.needed) for part in calling.unread] == [("Dots are small", True)]
    assert (broken.failed, sound.failed) == (True, False)


def test_verifiers_metrics_are_scores_and_its_answer_is_the_reference(read):
    def values(episode):
        return {name: score.value for name, score in episode.scores.items()}

    [episode] = read(SCORED_ROLLOUT)
    assert (values(episode), episode.reference) == ({"right": 1, "num_turns": 1}, "5")
    assert (episode.usage.prompt_tokens, episode.meta["trajectory"][0]["extras"]) == (7, {"note": "First"})
    assert values(read(ROLLOUT | {"format": 0.5, "total_ms": 3.0, "is_completed": True})[0]) == {
        "format": 0.5
    }
    assert values(read(TRACES)[0]) == {"right": 1, "brief": 0.25}


def test_a_rollout_without_an_id_keeps_the_name_of_its_task(read):
    assert (
        read({"prompt": "Hi", "completion": "Ho", "reward": 1, "task": "greet", "answer": ""})[0].task
        == "greet"
    )


def test_swe_agents_state_their_usage_and_warn_of_nothing(read):
    for record in (SWE_WITHOUT_DEMO, MINI_CHAT):
        [episode] = read(record)
        assert (episode.usage.prompt_tokens, [m.unread for m in episode.messages if m.unread]) == (7, [])


def test_tau_bench_gives_the_expected_actions_and_marks_failed_calls(read):
    said = [ASK, CALLING, RESULT | {"content": "Error: too high"}, CALLING, RESULT]
    [episode] = read(TAU | {"info": {"task": TAU_TASK}, "traj": said})
    assert episode.reference == {"actions": [{"name": "guess", "arguments": {"n": 5}}], "outputs": ["five"]}
    assert [message.failed for message in episode.messages] == [None, None, True, None, False]
    [crashed] = read(TAU | {"info": {"error": "boom"}, "traj": []})
    assert (crashed.task, crashed.reference) == ("0", None)


def test_the_airline_sample_has_its_wins_and_failed_calls(samples):
    episodes = episodes_in(samples / "agents/tau-bench-gpt-4o-airline.json.gz")
    said = [message for episode in episodes for message in episode.messages]
    assert (len(episodes), len({e.task for e in episodes}), sum(e.success for e in episodes)) == (200, 50, 84)
    assert (sum(len(m.tool_calls) for m in said), sum(bool(m.failed) for m in said)) == (1164, 73)


@pytest.mark.parametrize("name", ["atif", "inspect", "verifiers", "agents/pydicom__pydicom-1458.traj"])
def test_all_of_a_sample_is_understood(samples, name):
    episodes = episodes_in(samples / name)
    assert episodes and not [part for e in episodes for holder in (e, *e.messages) for part in holder.unread]
