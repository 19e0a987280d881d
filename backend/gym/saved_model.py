"""`sb3:FILE`: a model that Stable-Baselines3 saved. Loading one runs the code pickled in it."""

import hashlib
import pickle
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.backend.core.memo import by_identity
from rollbook.backend.core.policy import CannotPlay, Player
from rollbook.backend.envs.blackjack.env import ACTIONS
from rollbook.backend.gym import cards
from rollbook.backend.system.extras import require
from rollbook.db.errors import describe
from rollbook.db.records import EnvSpec, Json, PolicySpec

Convert = Callable[[Any], Any]


class SavedModel:
    """Always takes the model's most likely action."""

    instant = True

    def __init__(self, file: str, _: object = None) -> None:
        require("stable_baselines3", "sb3")
        path = _find(file)
        try:
            saved, self._network = _load(path)
            self._normalize = _normalizer(path, saved)
        except Exception as error:
            raise CannotPlay(
                f"Cannot load {path} ({describe(error)}). Give a file that `model.save()` wrote."
            ) from error
        step = int(saved.get("num_timesteps", 0))
        # Files of one name, such as best_model.zip, are different players when their contents differ.
        version = f"{step}-{hashlib.sha256(path.read_bytes()).hexdigest()[:6]}"
        self.spec = PolicySpec(name=f"sb3:{path.stem}", version=version, settings={"train_step": step})
        self._fitted = by_identity(self._player_for)

    def start(self, env: EnvSpec, seed: int) -> Player:
        return self._fitted(env)

    def _player_for(self, env: EnvSpec) -> Player:
        from gymnasium import spaces

        from rollbook.backend.gym.spaces import layout_of, schema_of

        network, blackjack = self._network, cards.is_blackjack(env)
        if blackjack:
            layout = spaces.Tuple([spaces.Discrete(n) for n in (32, 11, 2)])
            fits = network.action_space == spaces.Discrete(2)
        elif shape := env.observation_schema.get("properties", {}).get("observation"):
            layout, moves = layout_of(shape), env.action_schema.get("properties", {}).get("action")
            fits = schema_of(network.action_space, bounded=True) == moves
        else:
            raise CannotPlay(f"{self.spec.name} plays gym:ID environments and blackjack, not {env.name}.")
        convert = _converter(layout, network.observation_space)
        if convert is None or not fits:
            raise CannotPlay(
                f"{self.spec.name} observes {network.observation_space} and acts in {network.action_space}, "
                f"which {env.name} does not. Play it on the environment that it was trained on."
            )

        def act(seen: Json) -> Json:
            observation = convert(cards.gym_observation(seen) if blackjack else seen["observation"])
            move = network.predict(self._normalize(observation), deterministic=True)[0].tolist()
            return {"action": ACTIONS[move] if blackjack else move}

        return act


def _find(file: str) -> Path:
    for path in (Path(file).expanduser(), Path(f"{file}.zip").expanduser()):
        if path.is_file():
            return path
    raise CannotPlay(f"There is no file '{file}'. Give the path of a saved model, as in sb3:ppo.zip.")


def _load(path: Path) -> tuple[Json, Any]:
    """Only the network is built, since the file does not say which algorithm trained it."""
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.save_util import load_from_zip_file

    saved, weights, _ = load_from_zip_file(path, device="cpu")
    if not saved:
        raise ValueError("it holds no model")
    kind, options = saved["policy_class"], dict(saved["policy_kwargs"])
    if issubclass(kind, ActorCriticPolicy):
        options["use_sde"] = saved["use_sde"]
    network = kind(saved["observation_space"], saved["action_space"], lambda _: 0.0, **options)
    network.load_state_dict(weights["policy"])
    return saved, network


def _normalizer(path: Path, saved: Json) -> Convert:
    """VecNormalize's statistics, from a file beside the model. The first name is CheckpointCallback's."""
    name = re.sub(r"(_\d+_steps)?$", r"_vecnormalize\1.pkl", path.stem, count=1)
    for beside in (path.with_name(name), path.with_name("vecnormalize.pkl")):
        if beside.is_file():
            normalize: Convert = pickle.loads(beside.read_bytes()).normalize_obs
            return normalize
    # Off-policy algorithms, which have a buffer, set this with or without VecNormalize.
    if saved.get("_last_original_obs") is not None and "buffer_size" not in saved:
        warnings.warn(
            f"{path} was trained under VecNormalize, and plays without it. Save its statistics as {name}.",
            stacklevel=1,
        )
    return lambda observation: observation


def _converter(layout: Any, wanted: Any) -> Convert | None:
    """From a stored observation to the network's input: as it is, flattened, or with channels first."""
    from gymnasium import spaces

    from rollbook.backend.gym.spaces import from_json, layout_of, schema_of

    if layout_of(schema_of(wanted, bounded=False)) == layout:
        return lambda seen: from_json(wanted, seen)
    if not isinstance(wanted, spaces.Box):
        return None
    if wanted.shape == (spaces.flatdim(layout),):
        return lambda seen: np.asarray(spaces.flatten(layout, from_json(layout, seen)), wanted.dtype)
    if len(layout.shape or ()) == 3 and wanted.shape == (layout.shape[2], *layout.shape[:2]):
        return lambda seen: np.asarray(seen, wanted.dtype).transpose(2, 0, 1)
    return None
