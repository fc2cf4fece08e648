"""The argument that each task passes to the next. It holds no pixels, so a lost one leaves nothing to clean up."""

from typing import Self

import msgspec
from msgspec import Struct

from figpoint.draft import Draft
from figpoint_db.jobs.leases import Claim


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`width`, `height` and `scale` are the decoded image's, and `seconds` is the duration of each finished stage."""

    claim: Claim
    draft: Draft = Draft()
    width: int = 0
    height: int = 0
    scale: float = 1.0
    seconds: dict[str, float] = {}

    def encode(self) -> str:
        """Return the job as JSON."""
        return msgspec.json.encode(self, enc_hook=lambda numpy_value: numpy_value.tolist()).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        """Parse the output of `encode`."""
        return msgspec.json.decode(text, type=cls)
