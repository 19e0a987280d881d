"""Hypothesis strategies for stored data."""

from hypothesis import strategies as st

from rollbook.db.records import EnvSpec, Episode, Message, PolicySpec, Step, Tool, ToolCall

texts = st.text(max_size=12) | st.sampled_from(["a\u2028b", "<script>", "2024-01-01", "7", "回合"])
names = texts.filter(bool)
numbers = st.floats(-1e6, 1e6)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
objects = st.dictionaries(texts, values, max_size=3)
messages = st.builds(
    Message,
    role=st.sampled_from(["system", "user", "assistant", "assistant", "tool"]),
    content=texts,
    reasoning=texts,
    masked=st.booleans(),
    tool_calls=st.lists(st.builds(ToolCall, id=texts, name=names, arguments=objects), max_size=2),
    meta=objects,
)
episodes = st.builds(
    Episode,
    env_spec=st.builds(EnvSpec, name=names, version=texts),
    policy_spec=st.builds(PolicySpec, name=names, settings=objects),
    reset=objects,
    task=st.none() | texts,
    seed=st.none() | st.integers(0, 2**63 - 1),
    instance=st.sampled_from("abc"),
    family=st.sampled_from("ab"),
    steps=st.lists(
        st.builds(Step, observation=objects, action=objects, reward=st.none() | numbers), max_size=3
    ),
    final_observation=st.none() | objects,
    messages=st.lists(messages, max_size=4),
    tools=st.lists(st.builds(Tool, name=names, parameters=objects), max_size=2),
    status=st.sampled_from(["finished", "finished", "truncated", "error"]),
    success=st.none() | st.booleans(),
    total_reward=st.none() | numbers,
    meta=objects,
)
