"""The Elo rule."""

START = 1000.0
K = 32
SCALE = 400


def elo_update(left: float, right: float, score: float) -> tuple[float, float]:
    """Both ratings after a match in which the left player scored 1, 0.5 or 0."""
    change = K * (score - 1 / (1 + 10 ** ((right - left) / SCALE)))
    return left + change, right - change
