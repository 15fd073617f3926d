"""Numbers and names as a page shows them."""

import math
from collections.abc import Sequence


def number(value: float, digits: int = 4) -> str:
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"  # a year has no comma
    return f"{value:.{digits}g}" if math.isfinite(value) else str(value)


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for nearly all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def shape(sizes: Sequence[int | None]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join("?" if size is None else str(size) for size in sizes) or "1"
