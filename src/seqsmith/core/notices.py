"""Notices and warnings for the user, through the standard `seqsmith` logger."""

import logging
from collections.abc import Sequence

logger = logging.getLogger("seqsmith")


def name_lines(numbers: Sequence[int | str], unit: str = "line", most: int = 5) -> str:
    """Name a few places: `line 3`, or `lines 3, 8, 9, 11, 12 and 40 more`."""
    shown = ", ".join(str(number) for number in numbers[:most])
    rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {shown}{rest}"


def clock(seconds: float) -> str:
    """Minutes and seconds, for the start of a progress line."""
    return f"{int(seconds // 60):3d}:{int(seconds % 60):02d}"
