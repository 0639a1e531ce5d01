"""Reads dates, with or without a time, as seconds since 1970."""

from typing import Any

import numpy as np
import pandas as pd

# What databases write for "never" and "not yet".
PLACEHOLDER = r"^(9999|000[01])[-/.]\d\d?[-/.]\d|^\d\d?[-/.]\w+[-/.]9999\b"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d"
_PART = r"(\d\d?|[a-z]{3})[a-z]*"
_YEAR_LAST = rf"{_PART}[-/. ]+{_PART}[-/., ]+(\d{{4}}|\d\d)(?:[ ,t]+(.+))?$"
_TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]


def read(cells: Any, *, compact: bool) -> dict[str, np.ndarray]:
    """Both readings of lower-case Arrow strings, NaN for no date. `compact` allows 20240131."""
    text: Any = pd.Series(cells, dtype="string[pyarrow]")
    iso = text[text.str.match(_YEAR_FIRST + r"|\d{8}$" * compact)].str.upper()
    year_first = _seconds(iso.str.removesuffix(" UTC"), ["ISO8601"]).reindex(text.index)
    parts = text[text.str.match(_YEAR_LAST)].str.extract(_YEAR_LAST)
    if parts.empty:
        return dict.fromkeys(("day-first", "month-first"), year_first.to_numpy())
    days, times = parts[0] + " " + parts[1] + " " + parts[2], "1970 " + parts[3].fillna("0:00")
    time = _seconds(times, [f"%Y {form}" for form in _TIMES])

    def reading(order: str) -> np.ndarray:
        forms = [f"{day} {year}" for day in (order, "%d %b", "%b %d") for year in ("%Y", "%y")]
        return year_first.fillna(_seconds(days, forms) + time).to_numpy()

    return {"day-first": reading("%d %m"), "month-first": reading("%m %d")}


def _seconds(text: Any, forms: list[str]) -> Any:
    """By the first form that fits each cell."""
    seconds = pd.Series(np.nan, text.index)
    for form in forms:
        if len(rest := text[seconds.isna()]):
            times = pd.to_datetime(rest, format=form, utc=True, errors="coerce").dropna()
            # By way of nanoseconds, as folders of format 2 rounded them.
            seconds[times.index] = times.dt.as_unit("us").astype("int64") * 1e3 / 1e9
    return seconds
