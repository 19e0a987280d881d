"""The messages of the protocol, as the server writes them and the client reads them."""

from typing import Any

from rollbook.backend.core.environment import EnvError, Refused, ServerFull, StepResult, Unreachable
from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.rewards import bad_reward_in, shown_if_bad, with_bad_reward
from rollbook.db.records import Json

OURS = "rollbook"
"""The key under which a frame's metadata, and /metadata, carry what the protocol has no field for."""
MAX_REQUEST_BYTES = 16 * 2**20
MAX_REPLY_BYTES = 100 * 2**20
FATAL_CODES = ("CAPACITY_REACHED", "FACTORY_ERROR", "SESSION_ERROR")
"""After these errors the server ends the session."""


def write_result(result: StepResult[Json]) -> Json:
    extras = {
        "success": result.success,
        "truncated": result.truncated or None,
        "instance": result.instance,
        "family": result.family,
        "info": result.info or None,
        # JSON has no NaN or infinity, so `reward` alone would arrive as a missing one.
        "bad_reward": bad_reward_in(result),
    }
    return {
        "observation": result.observation,
        "reward": result.reward,
        "done": result.done,
        "metadata": {OURS: {key: value for key, value in extras.items() if value is not None}},
    }


def read_result(data: Json) -> StepResult[Json]:
    if data.get("observation") is None:
        raise EnvError("The server's reply holds no observation. Check that it is an OpenEnv server.")
    observation = data["observation"]
    if not isinstance(observation, dict):
        observation = {"observation": observation}
    extras = as_object(data.get("metadata")).get(OURS)
    if not isinstance(extras, dict):
        return _read_foreign(data, observation)
    result = StepResult(
        observation,
        done=bool(data.get("done")),
        success=_first(bool, extras.get("success")),
        truncated=bool(extras.get("truncated")),
        instance=_first(str, extras.get("instance")),
        family=_first(str, extras.get("family")),
        info=_first(dict, extras.get("info")),
    )
    if given := _first(str, extras.get("bad_reward")):
        return with_bad_reward(result, given)
    return rewarded(result, data.get("reward"))


def _read_foreign(data: Json, observation: Json) -> StepResult[Json]:
    """Servers put `reward`, `done` and `metadata` beside the observation, inside it, or both."""
    metadata = observation.get("metadata") or data.get("metadata")
    if metadata:
        observation["metadata"] = metadata
    else:
        observation.pop("metadata", None)
    beside, inside = data.get("reward"), observation.get("reward")
    reward = _first(int | float, beside, inside)
    if reward is None:
        # An observation's own field of this name may hold anything, but text stands in for a number.
        reward = _first(str, inside) if beside is None else beside
    if not (data.get("done") or observation.get("done") is True):
        return rewarded(StepResult(observation), reward)
    said = [part.get(key) for part in (observation, as_object(metadata)) for key in ("success", "is_success")]
    return rewarded(StepResult(observation, done=True, success=_first(bool, *said)), reward)


def rewarded(result: StepResult[Json], reward: Any) -> StepResult[Json]:
    if given := shown_if_bad(reward):
        return with_bad_reward(result, given)
    result.reward = None if reward is None else float(reward)
    return result


def _first(kind: Any, *values: Any) -> Any:
    for value in values:
        if isinstance(value, kind):
            return value
    return None


def write_error(code: str, message: str, **details: Any) -> Json:
    return {"type": "error", "data": {"message": message, "code": code, **details}}


def read_error(data: Json) -> EnvError:
    message = str(data.get("message") or "no reason given")[:2000]
    match data.get("code"):
        case "VALIDATION_ERROR" if data.get("errors"):
            return refusal(data["errors"])
        case "VALIDATION_ERROR" | "INVALID_JSON" | "UNKNOWN_TYPE":
            return Refused(message)
        case "CAPACITY_REACHED":
            return ServerFull(f"The server has no free slot ({message}). Wait, or close its other clients.")
        case "FACTORY_ERROR":
            return Unreachable(f"The server could not create its environment ({message}). See its log.")
        case "SESSION_ERROR":
            return EnvError(
                f"The server ended the session ({message}), as it does when the environment's own "
                "validator refuses an action. Check the action, and reset."
            )
        case _:
            return EnvError(f"The environment failed: {message}")


def refusal(faults: Any) -> Refused:
    """From pydantic's list of faults, since the message that comes with it says nothing."""
    lines = [
        f"{'.'.join(map(str, as_list(fault.get('loc')))) or 'value'}: {fault.get('msg')}"
        for fault in map(as_object, as_list(faults)[:5])
    ]
    reason = ("; ".join(lines) or str(faults))[:2000]
    return Refused(f"The server refused the request ({reason}). Compare it with the server's schema.")
