"""The reasons in an export's report that one option settles. A report keeps the reason, and its reader gets the way out."""

from typing import NamedTuple

from rollbook.backend.core.options import named, worded
from rollbook.backend.formats.options import ExportOptions, Mask
from rollbook.backend.formats.training.template_losses import DROPS_SYSTEM

INCOMPLETE = "it is incomplete without"
ONLY_BROKEN = "all that it teaches is"
"""These two are followed by what is wrong."""
HINDSIGHT = "it is a repair that may have won by hindsight"
UNDEFINED_TOOL = "it calls a tool that has no definition"
SECRET_KEPT = "it holds a credential"
SECRET_COPIED = "it holds a credential, since this format is a true copy"
UNMASKED: dict[Mask, str] = {
    "failed-calls": "it trains on a failed call",
    "loops": "it trains on the repeats of a loop",
}
MASK_LABELS: dict[Mask, str] = {"failed-calls": "Mask failed calls", "loops": "Mask the repeats of loops"}


class WayOut(NamedTuple):
    option: str
    wording: str
    """What follows the reason, with a place for the option's name."""
    mask: Mask | None = None

    @property
    def name(self) -> str:
        if self.mask:
            return worded(f"--mask {self.mask}", f"'{MASK_LABELS[self.mask]}'")
        return named(ExportOptions, self.option)


_WAYS_OUT = {
    HINDSIGHT: WayOut("hindsight", "; {} keeps it"),
    UNDEFINED_TOOL: WayOut("tools", "; {} supplies it"),
    SECRET_COPIED: WayOut("redact", "; {} replaces it"),
    SECRET_KEPT: WayOut("keep_secrets", ", which {} keeps"),
    DROPS_SYSTEM: WayOut("merge_system", "; {} moves it into the first question"),
    **{reason: WayOut("mask", "; {} prevents that", mask) for mask, reason in UNMASKED.items()},
}


def way_out_of(reason: str) -> WayOut | None:
    if reason.startswith((INCOMPLETE, ONLY_BROKEN)):
        return WayOut("allow_incomplete", "; {} keeps it")
    return _WAYS_OUT.get(reason)


def with_way_out(reason: str) -> str:
    way = way_out_of(reason)
    return reason + way.wording.format(way.name) if way else reason
