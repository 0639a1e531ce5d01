"""The store of every benchmark's results, and the tables that show them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.origin import JAX_STACK, UNKNOWN, Origin, current_origin

Saved = dict[str, tuple[Origin, Any]]


class Results:
    """The entries of a JSON file. Each is computed once, and saved at once with its origin.

    The file lists the origins, each with its entries. Several processes may fill one file.
    """

    def __init__(self, path: Path, libraries: tuple[str, ...] = JAX_STACK) -> None:
        self.path, self.libraries = path, libraries

    @property
    def entries(self) -> dict[str, Any]:
        return {key: value for key, (_, value) in self._read().items()}

    @property
    def origins(self) -> dict[str, Origin]:
        return {key: origin for key, (origin, _) in self._read().items()}

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._read():
            new = {key: (current_origin(self.libraries), compute())}
            self._change(lambda saved: saved | new)
        return self.entries[key]

    def forget(self, matches: Callable[[str], bool]) -> None:
        """Deletes the entries whose keys match, so that `get` computes them again."""
        if any(map(matches, self._read())):
            self._change(lambda saved: {key: x for key, x in saved.items() if not matches(key)})

    def _change(self, change: Callable[[Saved], Saved]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            self._write(change(self._read()))

    def _read(self) -> Saved:
        try:
            groups = json.loads(self.path.read_bytes()) if self.path.exists() else []
        except ValueError as error:
            raise ValueError(f"cannot read the results in {self.path}: {error}") from error
        if isinstance(groups, dict):  # An older file, whose keys may end in a hash of the code.
            return {key.rsplit(" @", 1)[0]: (UNKNOWN, x) for key, x in groups.items()}
        return {
            key: (Origin(*group["origin"]), value)
            for group in groups
            for key, value in group["entries"].items()
        }

    def _write(self, saved: Saved) -> None:
        # One entry a line keeps diffs readable; the rename keeps a kill from tearing the file.
        lines = defaultdict(list)
        for key, (origin, value) in saved.items():
            lines[origin].append(f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}")
        groups = (
            f'{{"origin": {json.dumps(origin)}, "entries": {{\n' + ",\n".join(entries) + "\n}}"
            for origin, entries in lines.items()
        )
        partial = self.path.with_suffix(".partial")
        partial.write_text("[\n" + ",\n".join(groups) + "\n]\n")
        partial.replace(self.path)


def rounded(value: float) -> float | None:
    """Five significant digits, or None for what JSON cannot hold."""
    return float(f"{value:.5g}") if abs(value) < float("inf") else None


def table(header: Iterable[str], rows: Iterable[Iterable[Any]], padding: str = " ") -> str:
    """A Markdown table. None stands for a figure that there is none of."""
    header = list(header)
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(
        "|" + "".join(f"{padding}{'–' if cell is None else cell}{padding}|" for cell in line)
        for line in lines
    )


def origins_table(results: Iterable[tuple[str, Origin]]) -> str:
    """A row for each origin, given each result's method and origin."""
    counts: dict[Origin, Counter[str]] = defaultdict(Counter)
    for method, origin in results:
        counts[origin][method] += 1
    rows = (
        [*origin, "; ".join(x if n == 1 else f"{x} ({n})" for x, n in sorted(methods.items()))]
        for origin, methods in sorted(counts.items())
    )
    return table(["Commit", "Libraries", "Results"], rows, padding="")


def with_tables(page: str, tables: dict[str, str]) -> str:
    """The page, with each table in place of the one below the line `<!-- its name -->`."""
    for name, text in tables.items():
        mark = f"<!-- {name} -->\n"
        before, found, after = page.partition(mark)
        if not found:
            raise ValueError(f"the page has no line {mark.strip()}")
        page = f"{before}{mark}{text}\n" + re.sub(r"\A(\|.*\n)*", "", after)
    return page


def fixed(value: float | None, digits: int = 2) -> str | None:
    return None if value is None else f"{value:,.{digits}f}"
