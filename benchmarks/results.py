"""The store of every benchmark's results, and the tables that show them."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock


class Results:
    """The entries of a JSON file that one producer made. Each is computed once and saved at once.

    `made_by` is the producer's `fingerprint`. An entry saved under another is never shown, and is
    replaced when its key is computed again. Several processes may fill one file.
    """

    def __init__(self, path: Path, made_by: str = "") -> None:
        self.path = path
        self._suffix = made_by and f" @{made_by}"

    @property
    def entries(self) -> dict[str, Any]:
        saved = self._read()
        return {key: saved[x] for x in saved if (key := _key(x)) + self._suffix == x}

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self._save(key, compute())
        return self.entries[key]

    def _read(self) -> dict[str, Any]:
        try:
            return json.loads(self.path.read_bytes()) if self.path.exists() else {}
        except ValueError as error:
            raise ValueError(f"cannot read the results in {self.path}: {error}") from error

    def _save(self, key: str, value: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            saved = {name: x for name, x in self._read().items() if _key(name) != key}
            saved[key + self._suffix] = value
            # One entry a line keeps diffs readable; the rename keeps a kill from tearing the file.
            lines = (f"{json.dumps(k)}: {json.dumps(x, allow_nan=False)}" for k, x in saved.items())
            partial = self.path.with_suffix(".partial")
            partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
            partial.replace(self.path)


def _key(saved_name: str) -> str:
    return saved_name.rsplit(" @", 1)[0]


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
