"""Results as JSON files that a stopped run can pick up."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


class Results:
    """A dictionary on disk. Each entry is computed once and saved at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.entries[key] = compute()
            self._save()
        return self.entries[key]

    def _save(self) -> None:
        # One entry a line keeps diffs readable; the rename keeps a kill from tearing the file.
        lines = (
            f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
            for key, value in self.entries.items()
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        partial.replace(self.path)


def rounded(value: float) -> float | None:
    """Five significant digits, or None for what JSON cannot hold."""
    return float(f"{value:.5g}") if abs(value) < float("inf") else None


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """A Markdown table. None stands for a figure that there is none of."""
    header = list(header)
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(
        "| " + " | ".join("–" if cell is None else str(cell) for cell in line) + " |"
        for line in lines
    )


def fixed(value: float | None, digits: int = 2) -> str | None:
    return None if value is None else f"{value:,.{digits}f}"
