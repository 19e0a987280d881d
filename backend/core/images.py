"""Turns the pixels in an observation into an image, which is stored, drawn and sent as one."""

import base64
import io
from typing import Any

from rollbook.backend.core.fields import field_at, with_field
from rollbook.db.errors import ProfileError, describe
from rollbook.db.records import Json
from rollbook.db.records.profile import Profile

_SIGNATURES = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
"""How each kind of file begins, in base64."""


def with_image(profile: Profile, observation: Json) -> Json:
    """The profile's image field becomes a data URL. An observation may lack it."""
    pixels = field_at(observation, profile.image)
    if pixels is None or (isinstance(pixels, str | list) and not pixels):
        return observation
    shape = profile.image_shape
    if isinstance(shape, str):
        shape = field_at(observation, shape)
    try:
        url = _encoded_file(pixels) if isinstance(pixels, str) else _png(pixels, shape)
    except (ValueError, TypeError) as error:
        raise ProfileError(
            f"'{profile.image}' is no image ({describe(error)[:200]}). It must be a base64 file, or pixels from 0 "
            "to 255: in rows, or in a flat list with image_shape."
        ) from None
    return with_field(observation, profile.image, url)


def image_kind(text: str) -> str | None:
    return next((kind for start, kind in _SIGNATURES.items() if text.startswith(start)), None)


def _encoded_file(text: str) -> str:
    if text.startswith("data:image/"):
        return text
    if not (kind := image_kind(text)):
        raise ValueError("the text is no PNG, JPEG, GIF or WebP")
    return f"data:image/{kind};base64,{base64.b64encode(base64.b64decode(text)).decode()}"


def _png(pixels: Any, shape: Any) -> str:
    import numpy as np
    from PIL import Image

    array = np.asarray(pixels)
    if shape:
        array = array.reshape(shape)
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = np.moveaxis(array, 0, -1)  # Channels first, as PyTorch has them.
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"its shape is {list(array.shape)}")
    if array.dtype.kind in "fb" and array.max() <= 1:
        array = array * 255.0
    if not (array.min() >= 0 and array.max() <= 255):
        raise ValueError(f"its values go from {array.min()} to {array.max()}")
    file = io.BytesIO()
    Image.fromarray(array.round().astype("uint8")).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
