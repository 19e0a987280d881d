"""Servers with the traits of other people's: placeholder descriptions, and facts in `metadata`.

Each is the real `openenv` server around a small game.
"""

import itertools
import random

from openenv.core import env_server as official
from pydantic import ConfigDict

from rollbook.backend.openenv.task_starter import NO_SUCH_TASK
from support.servers import serve_app


class Seen(official.Observation):
    model_config = ConfigDict(extra="allow")


class Move(official.Action):
    action: int


class Column(official.Action):
    column: int


class Say(official.Action):
    message: str


class Answer(official.Action):
    answer: str


class Code(official.Action):
    code: str


class Game(official.Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    takes = Move

    @property
    def state(self):
        return official.State(episode_id=str(random.random()))


def serve(game, slots=8):
    return serve_app(official.create_app(game, game.takes, Seen, max_concurrent_envs=slots))


class MazeEnvironment(Game):
    """Its positions are [column, row]. The way out is right, right, down, down."""

    walls = ((0, 0, 0), (1, 1, 0), (0, 0, 0))
    moves = ((0, -1), (0, 1), (-1, 0), (1, 0))

    def reset(self, seed=None, episode_id=None):
        self.place = (0, 0)
        return self.seen()

    def step(self, action, timeout_s=None):
        self.place = self.after(action.action)
        won = self.place == (2, 2)
        return self.seen(reward=10 if won else -0.05, done=won)

    def after(self, move):
        x, y = (a + b for a, b in zip(self.place, self.moves[move], strict=True))
        return (x, y) if 0 <= x < 3 and 0 <= y < 3 and not self.walls[y][x] else self.place

    def seen(self, **result):
        status = "win" if result.get("done") else "playing"
        return Seen(
            legal_actions=[move for move in range(4) if self.after(move) != self.place],
            current_position=self.place,
            metadata={"maze": self.walls, "exit_cell": [2, 2], "status": status, "evaluation": 0.75},
            **result,
        )


class MazeWithoutMetadata(Game):
    """An open field of 8 by 8, whose server says only where the player is."""

    def reset(self, seed=None, episode_id=None):
        self.place = [0, 0]
        return Seen(current_position=self.place, legal_actions=[1, 3])

    def step(self, action, timeout_s=None):
        self.place = [a + b for a, b in zip(self.place, MazeEnvironment.moves[action.action], strict=True)]
        return Seen(current_position=self.place, legal_actions=[1, 3], done=self.place == [7, 7])


class Connect4Environment(Game):
    """It holds both sides, and pays whoever wins +1. Only four in a column count."""

    takes = Column

    def reset(self, seed=None, episode_id=None):
        self.columns, self.player = [[] for _ in range(7)], 1
        return self.seen()

    def step(self, action, timeout_s=None):
        self.columns[action.column].append(self.player)
        won = self.columns[action.column][-4:] == [self.player] * 4
        self.player = -self.player
        return self.seen(reward=float(won), done=won or all(len(column) == 6 for column in self.columns))

    def seen(self, **result):
        board = [[c[row] if row < len(c) else 0 for c in self.columns] for row in reversed(range(6))]
        legal = [at for at, column in enumerate(self.columns) if len(column) < 6]
        return Seen(board=board, legal_actions=legal, metadata={"next_player": self.player}, **result)


class TextArenaEnvironment(Game):
    """It ignores the seed, repeats all that was said, and has its secret only in its state."""

    takes, secrets = Say, itertools.count(1)

    def reset(self, seed=None, episode_id=None):
        self.secret, self.log = next(self.secrets), ["[GAME] Guess the number that I am thinking of."]
        return self.seen()

    def step(self, action, timeout_s=None):
        self.log += [f"[Player] {action.message}", f"[GAME] It leaves {self.secret % 1000}."]
        return self.seen(reward=0.5, done=len(self.log) > 6)

    def seen(self, **result):
        messages = [{"sender_id": -1, "content": "\n".join(self.log)}]
        return Seen(prompt=self.log[0], messages=messages, metadata={"raw_messages": messages}, **result)

    @property
    def state(self):
        return official.State(raw_state={"secret": getattr(self, "secret", None)})


class Secretive(TextArenaEnvironment):
    """Nothing at its start shows that it ignores the seed."""

    state = Game.state


class ReasoningGymEnvironment(Game):
    """It honours the seed only when it is given a data set and a size."""

    takes, asked = Answer, itertools.count(100)

    def reset(self, seed=None, episode_id=None, dataset_name=None, size=None):
        self.dogs = seed if dataset_name and size else next(self.asked)
        return Seen(question=f"How many legs are there on {self.dogs} dogs?", correct_answer=None)

    def step(self, action, timeout_s=None):
        right = str(4 * self.dogs)
        return Seen(question=None, correct_answer=right, reward=float(action.answer == right), done=True)


class PythonCodeActEnv(Game):
    """It has no task, and never ends."""

    takes = Code

    def reset(self, seed=None, episode_id=None):
        return Seen(stdout="", stderr="", exit_code=0)

    def step(self, action, timeout_s=None):
        return Seen(stdout=f"ran {len(action.code)} characters\n", stderr="", exit_code=0, reward=0.1)


class Repl(Game):
    """Its reset takes a context, which every program prints. No field of its action is required."""

    class takes(official.Action):
        code: str = ""
        is_final: bool = False
        final_answer: str | None = None

    def reset(self, seed=None, episode_id=None, context=""):
        self.context = context
        return self.seen("Ready.")

    def step(self, action, timeout_s=None):
        return self.seen(self.context)

    def seen(self, printed):
        return Seen(result={"stdout": printed, "success": True, "execution_time": random.random()})


class Desk(Game):
    """It states its own task, and shows what its reset was sent."""

    takes = Answer

    def reset(self, episode_id=None, **got):
        if got.get("task_id") == NO_SUCH_TASK:
            raise ValueError("There is no such ticket.")
        return Seen(task=f"Sort out the {got.get('task_id', 'usual')} ticket.", got=got)

    def step(self, action, timeout_s=None):
        return Seen(task="", reward=1.0, done=True)


class AtariEnvironment(Game):
    """A flat list of pixels, and a frame count that no reset clears."""

    class takes(official.Action):
        action_id: int
        game_name: str = "pong"

    frames = 0

    def reset(self, seed=None, episode_id=None):
        self.steps = 0
        return self.seen()

    def step(self, action, timeout_s=None):
        self.steps += 1
        self.frames += 4
        return self.seen(reward=0.0, done=self.steps == 6)

    def seen(self, **result):
        screen = [40 * self.steps, 100, 200] * (90 * 60)
        metadata = {"game_name": "breakout", "action_meanings": ["Action.NOOP", "Action.FIRE"]}
        fields = {
            "screen_shape": [90, 60, 3],
            "legal_actions": [0, 1],
            "lives": 5,
            "frame_number": self.frames,
        }
        return Seen(screen=screen, metadata=metadata, **fields, **result)


class Dataset(Game):
    """OpenEnv's Task API: a reset takes a split and an index, and drops any other argument in silence."""

    def list_splits(self):
        return ["train", "test"]

    def list_tasks(self, split):
        return [{"id": f"{split}-{index}"} for index in range(3)]

    def num_tasks(self, split):
        return 3

    def reset(self, seed=None, episode_id=None, split="train", index=0):
        return Seen(playing=f"{split}-{index}", legal_actions=[0])

    def step(self, action, timeout_s=None):
        return Seen(reward=1.0, done=True)
