"""The schema. A change here needs a new revision in `schema.py`."""

from pydantic.alias_generators import to_snake
from sqlalchemy import Index, MetaData, text
from sqlalchemy.orm import declared_attr
from sqlmodel import Field, SQLModel


class Table(SQLModel):
    # Our own metadata keeps these tables out of a host program's `SQLModel.metadata.create_all()`.
    metadata = MetaData()

    @declared_attr.directive
    def __tablename__(cls) -> str:
        """`EpisodeBodyRow` is the table `episode_body`."""
        return to_snake(cls.__name__.removesuffix("Row"))


class AlembicVersionRow(Table, table=True):
    """Earlier releases look for the revision under these names."""

    version_num: str = Field(primary_key=True, max_length=32)


class SettingRow(Table, table=True):
    key: str = Field(primary_key=True)
    value: str


class SpecRow(Table, table=True):
    """An EnvSpec or a PolicySpec, stored once for all the episodes that share it."""

    id: int = Field(primary_key=True)
    digest: str = Field(unique=True)
    body: str


class RunRow(Table, table=True):
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(primary_key=True)
    kind: str
    env: str
    policy: str
    seat: str
    plan: str
    total: int
    created_at: float
    # An import that is still being written. It has no job of its own yet.
    hidden: bool = Field(sa_column_kwargs={"server_default": "0"})


class JobRow(Table, table=True):
    """Long work. Each run has one, which holds its status."""

    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(primary_key=True)
    kind: str
    subject: str
    run: int | None = Field(unique=True)
    status: str
    # The lease of the process that does it.
    owner: str | None
    heartbeat: float
    stop_requested: bool
    started_at: float
    done_at_start: int
    # A run's progress is read from its tally instead.
    done: int
    total: int
    waiting: str
    retry_at: float | None
    message: str
    result: str


class EpisodeRow(Table, table=True):
    """What filters and lists need. Kept narrow, so that a scan of all episodes stays quick."""

    __table_args__ = (
        Index("episode_origin", "run", "run_index", "seat", unique=True),
        Index("episode_run", "run"),
        Index("episode_unfinished", "status", sqlite_where=text("status = 'error' OR status = 'running'")),
        Index("episode_task_key", "task_key"),
        Index("episode_stated_id", "task_source", "instance", sqlite_where=text("task_source IS NOT NULL")),
        Index("episode_label", "label", sqlite_where=text("label IS NOT NULL")),
        Index("episode_parent", "parent", sqlite_where=text("parent IS NOT NULL")),
        Index("episode_repair", "fork_step", sqlite_where=text("branch = 'repair'")),
        Index("episode_root", "root", sqlite_where=text("root IS NOT NULL")),
        Index("episode_error", "run", "seat", "fault", "cause", sqlite_where=text("status = 'error'")),
        Index("episode_outside", "outside_id", sqlite_where=text("outside_id IS NOT NULL")),
        Index("episode_rewritten", "is_rewritten", sqlite_where=text("is_rewritten")),
        Index("episode_total_reward", "total_reward"),
        Index("episode_steps", "steps"),
        Index("episode_tokens", "tokens"),
        # An id is in URLs and exports, so a deleted one is never given out again.
        {"sqlite_autoincrement": True},
    )

    id: int = Field(primary_key=True)
    env: str
    env_spec: int
    policy: str
    policy_spec: int
    task: str | None
    seed: int | None
    instance: str
    family: str
    # As `records/identity.py` derives it.
    task_key: str = Field(sa_column_kwargs={"server_default": ""})
    task_source: str | None
    train_step: int | None
    seat: str
    match_key: str | None
    run: int | None
    run_index: int | None
    attempt: int
    parent: int | None
    fork_step: int | None
    status: str
    success: bool | None
    total_reward: float | None
    steps: int
    tokens: int
    created_at: float
    # Derived from the judgements.
    label: str | None
    marks: str | None
    # Rollbook's own facts.
    fault: str | None
    arena: str | None
    winner: str | None
    trial: int | None
    branch: str | None
    # Copies from the body: the start of the error, and the usage.
    cause: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    started_at: float | None
    ended_at: float | None
    outside_id: str | None
    cost: float | None = None
    # Some reply was sent a schema, answers that were not recorded, or not just the episode's messages and tools.
    is_rewritten: bool | None
    # As `rules.py` derives it.
    extra_try: bool | None = None
    rules: str | None
    # `success` is derived from these two.
    env_success: bool | None
    success_rule: str | None
    # A return rule that was applied afterwards, and the return from before it.
    return_rule: str | None
    first_return: float | None
    # For a working part, as `derived/trees.py` keeps them: its try's root, and whether its return is that one's.
    root: int | None = None
    shares_return: bool | None = None


class EpisodeBodyRow(Table, table=True):
    """The rest of an episode, as `bodies.py` writes it. `meta` stays plain so that filters reach it."""

    id: int = Field(primary_key=True)
    meta: str | None
    body: bytes
    # The start of its prompt.
    opening: str | None


class EpisodeTailRow(Table, table=True):
    """A body with the steps and messages that a running episode has gained. An ended one has a single body."""

    __table_args__ = (Index("episode_tail_episode", "episode"),)

    id: int = Field(primary_key=True)
    episode: int
    body: bytes


class ImageRow(Table, table=True):
    hash: bytes = Field(primary_key=True)
    data: bytes


class EpisodeImageRow(Table, table=True):
    __table_args__ = (Index("episode_image_hash", "hash"), {"sqlite_with_rowid": False})

    episode: int = Field(primary_key=True)
    hash: bytes = Field(primary_key=True)


class CallRow(Table, table=True):
    """A tool call of an ended episode."""

    __table_args__ = (
        Index("call_tool", "tool", "error"),
        Index("call_failed", "tool", sqlite_where=text("failed")),
        {"sqlite_with_rowid": False},
    )

    episode: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    step: int
    tool: str
    failed: bool | None
    # Of every failed call and no other, as `calls.error_pattern` gives it.
    error: str | None


class FindingRow(Table, table=True):
    """As `findings.py` derives them."""

    __table_args__ = ({"sqlite_with_rowid": False},)

    episode: int = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    step: int = Field(primary_key=True)
    detail: str = Field(primary_key=True)


class ScoreRow(Table, table=True):
    episode: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    value: float | None
    # The whole Score, as JSON.
    body: str


class TaskSetRow(Table, table=True):
    key: str = Field(primary_key=True)
    name: str
    size: int


class TaskRow(Table, table=True):
    __table_args__ = (Index("task_by_id", "task_set", "id", unique=True),)

    task_set: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    id: str
    body: str


class RecordedRow(Table, table=True):
    """An episode that the proxy has stitched from calls. `db/recorded` explains its columns."""

    __table_args__ = (
        Index("recorded_session", "session", sqlite_where=text("session IS NOT NULL")),
        Index("recorded_line", "line"),
        Index("recorded_open", "last_at", sqlite_where=text("is_open")),
    )

    episode: int = Field(primary_key=True)
    run: int
    session: str | None
    line: int
    model: str
    system: str
    tools: str
    opening: str
    weight: int
    fork_at: int | None
    unread: str
    is_open: bool
    last_at: float
    scored_at: float | None
    is_rewritten: bool | None


class RecordedCallRow(Table, table=True):
    """The hashes by which a later call, or a score, finds this one. Its text is in its episode."""

    __table_args__ = (
        Index("recorded_call_episode", "episode"),
        Index("recorded_call_history", "history"),
        Index("recorded_call_named", "named"),
        Index("recorded_call_reply", "reply", sqlite_where=text("reply IS NOT NULL")),
        Index("recorded_call_response", "response_id", sqlite_where=text("response_id IS NOT NULL")),
        Index("recorded_call_last_history", "history", sqlite_where=text("is_last")),
        Index("recorded_call_last_asked", "asked", sqlite_where=text("is_last")),
        Index("recorded_call_last_prompted", "prompted_by", sqlite_where=text("is_last")),
        Index("recorded_call_interrupted", "asked", sqlite_where=text("was_interrupted")),
    )

    id: int = Field(primary_key=True)
    episode: int
    length: int
    asked: str
    history: str
    named: str
    thought: str
    reply: str | None
    request: str
    response_id: str | None
    call_ids: str
    is_broken: bool
    is_last: bool
    refusal: str | None
    prompted_by: str | None
    gist: str | None
    hands_over: bool | None
    had_instructions: bool | None
    was_interrupted: bool | None


class RecordedNameRow(Table, table=True):
    """The id of an item or a conversation that a provider stores, with the latest response that it holds."""

    __table_args__ = (Index("recorded_name_episode", "episode"), {"sqlite_with_rowid": False})

    name: str = Field(primary_key=True)
    response_id: str
    episode: int | None


class WaitingScoreRow(Table, table=True):
    """A score that came before its episode."""

    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    reward: float | None
    success: bool | None


class EpisodeChangeRow(Table, table=True):
    """An episode that the present write has changed, as it was before. `derived/reports.py` explains it."""

    id: int = Field(primary_key=True)
    is_major: bool
    run: int | None
    env: str | None
    policy: str | None
    seat: str | None
    task: str | None
    task_key: str | None
    status: str | None
    fault: str | None
    parent: int | None
    extra_try: bool | None
    success: bool | None
    label: str | None
    total_reward: float | None
    branch: str | None
    root: int | None


class JudgingRow(Table, table=True):
    """An environment that has given a verdict. `derived/outcomes.py` explains it."""

    env: str = Field(primary_key=True)
    run: int = Field(primary_key=True)


class Scoped(Table):
    """`derived/sums.py` explains the tables that have these columns. Run 0 is "no run"."""

    run: int = Field(primary_key=True)
    env: str = Field(primary_key=True)
    policy: str = Field(primary_key=True)
    seat: str = Field(primary_key=True)


class TallyRow(Scoped, table=True):
    episodes: int
    errors: int
    scored: int
    truncated: int
    unanswered: int
    void: int
    branches: int
    branch_errors: int


class MeanRow(Scoped, table=True):
    tasks: int
    # Exact fractions, such as "-7/4".
    total: str
    squares: str


class CrowdedTaskRow(Scoped, table=True):
    __table_args__ = (Index("crowded_task_key", "task_key"),)

    task_key: str = Field(primary_key=True)
    tries: int
    total: str


class FacetRow(Table, table=True):
    """How many episodes have these values. `counts.py` says how it is kept."""

    __table_args__ = ({"sqlite_with_rowid": False},)

    run: int = Field(primary_key=True)
    env: str = Field(primary_key=True)
    policy: str = Field(primary_key=True)
    task: str = Field(primary_key=True)
    status: str = Field(primary_key=True)
    success: bool = Field(primary_key=True)
    label: str = Field(primary_key=True)
    total_reward: float = Field(primary_key=True)
    branch: str = Field(primary_key=True)
    episodes: int


class DeletingRow(Table, table=True):
    """An episode that the user has deleted, and that is still there."""

    episode: int = Field(primary_key=True)


class JudgementRow(Table, table=True):
    __table_args__ = (
        Index("judgement_episode", "episode", "kind"),
        Index("judgement_batch", "batch"),
        Index("judgement_tag", "episode", sqlite_where=text("kind = 'tag'")),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(primary_key=True)
    episode: int
    kind: str
    value: str
    step: int | None
    note: str
    reviewer: str
    source: str
    created_at: float
    # One act of a reviewer: the unit of undo, and the key that makes a resent request harmless.
    batch: str
    undone_at: float | None
    rubric: str | None
    question: str | None
    # The second episode of a pick.
    other: int | None
    quote: str | None


class ActRow(Table, table=True):
    """Who made a batch of judgements, in the order in which they can be undone."""

    __table_args__ = (Index("act_reviewer", "reviewer"),)

    id: int = Field(primary_key=True)
    batch: str = Field(unique=True)
    reviewer: str
    # The batch that this one took the place of, and that an undo brings back.
    replaced: str | None
    # The key of the request that undid it, so that sending that request again undoes nothing more.
    undo_key: str | None


class UnratedRow(Table, table=True):
    """A JSON array of the keys of tasks whose matches may have changed. Writers leave that to later."""

    id: int = Field(primary_key=True)
    tasks: str


class MatchRow(Table, table=True):
    __table_args__ = (
        Index("match_arena", "arena"),
        Index("match_left", "left_episode"),
        Index("match_right", "right_episode"),
        Index("match_batch", "batch", sqlite_where=text("batch IS NOT NULL")),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(primary_key=True)
    arena: str
    left_player: str
    right_player: str
    score: float
    instance: str | None
    source: str
    left_episode: int | None
    right_episode: int | None
    # Both players' Elo after the match.
    left_elo: float
    right_elo: float
    # The judgement behind a match that a reviewer decided.
    batch: str | None


class RatingRow(Table, table=True):
    """A player's Elo after its latest match."""

    arena: str = Field(primary_key=True)
    player: str = Field(primary_key=True)
    elo: float


class DatasetRow(Table, table=True):
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(primary_key=True)
    # NAME@VERSION.
    name: str = Field(unique=True)
    format: str
    filter: str
    rows: int
    created_at: float
    # The process that is still writing it, or clearing it.
    owner: str | None
    is_deleted: bool | None = None
    # JSON, as `datasets/contents.py` counts it.
    summary: str | None = None
    deleted_episodes: int = Field(default=0, sa_column_kwargs={"server_default": "0"})


class DatasetPieceRow(Table, table=True):
    """About a megabyte of one of a dataset's files, compressed."""

    dataset: int = Field(primary_key=True)
    file: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    data: bytes


class DatasetTaskRow(Table, table=True):
    """A task that has a row in a dataset. `datasets/draft.py` explains the fields."""

    __table_args__ = (Index("dataset_task_key", "task_key"),)

    dataset: int = Field(primary_key=True)
    split: str = Field(primary_key=True)
    task_key: str = Field(primary_key=True)
    draw: float
    task: str | None


class DatasetEpisodeRow(Table, table=True):
    """An episode behind a dataset's rows. It may have been deleted since."""

    dataset: int = Field(primary_key=True)
    episode: int = Field(primary_key=True)
    split: str


class DatasetDifferenceRow(Table, table=True):
    dataset: int = Field(primary_key=True)
    other: int = Field(primary_key=True)
    counts: str


class HeldOutRow(Table, table=True):
    """`library/held_out.py` explains the fields."""

    task_key: str = Field(primary_key=True)
    source: str
    gist: str | None
    created_at: float


class LineageRow(Table, table=True):
    """A dataset that a version of a saved model was trained on, itself or through its base."""

    model: str = Field(primary_key=True)
    dataset: int = Field(primary_key=True)


class SpecialistRow(Table, table=True):
    name: str = Field(primary_key=True)
    role: str
    description: str
    active: int


class PromptRow(Table, table=True):
    specialist: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    text: str
    parent: int | None
    status: str
    evidence: str
    created_at: float


class DefinitionRow(Table, table=True):
    """One version of something that a user has written and named, such as a profile. It never changes."""

    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    body: str
    created_at: float


class ImportedRow(Table, table=True):
    """A hash of a record's content, and of which repeat of that content in its file it is."""

    __table_args__ = ({"sqlite_with_rowid": False},)

    fingerprint: bytes = Field(primary_key=True)
    run: int


class MoveRow(Table, table=True):
    """The estimated value of an action in a situation."""

    env: str = Field(primary_key=True)
    situation: str = Field(primary_key=True)
    action: str = Field(primary_key=True)
    value: float
    error: float
    visits: int
    verdict: str
    best: str


class QualityRow(Table, table=True):
    """What the estimates say of an episode. `surprise` is how far its outcome and its play disagree."""

    id: int = Field(primary_key=True)
    mistakes: int | None
    luck: str | None
    surprise: float | None
