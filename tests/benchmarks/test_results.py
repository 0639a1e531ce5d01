import concurrent.futures
import functools
import importlib
import itertools
import math
import sys

import pytest

from benchmarks import fingerprint as fingerprints
from benchmarks.fingerprint import fingerprint
from benchmarks.results import Results, table, with_tables
from benchmarks.search import best_notch

SOURCES = {
    "__init__": "from .alias import first, second\n",
    "alias": """
from . import one
from .two import pull

def first(x, pull=None):
    return one.push(x, pull)

def second(x):
    return pull(x)
""",
    "one": """
from math import sqrt as root
SCALE = 2
TABLE = {}
TABLE["a"] = 3

def push(x, y):
    if x < 0:
        raise ValueError("negative")
    return SCALE * root(x) + TABLE["a"]

def unused():
    return 4
""",
    "two": "def pull(x):\n    return 5 * x\n",
}
PACKAGES = (f"toy{number}" for number in itertools.count())


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """The fingerprints of a toy package's two functions, after a replacement in its source."""
    monkeypatch.syspath_prepend(tmp_path)

    def build(old="", new=""):
        assert any(old in source for source in SOURCES.values())
        name = next(PACKAGES)
        (tmp_path / name).mkdir()
        for module, source in SOURCES.items():
            (tmp_path / name / f"{module}.py").write_text(source.replace(old, new))
        importlib.invalidate_caches()
        monkeypatch.setattr(fingerprints, "PROJECT", (name,))
        package = importlib.import_module(name)
        return fingerprint(package.first), fingerprint(package.second)

    yield build
    for name in [name for name in sys.modules if name.startswith("toy")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "def push(x, y):",
            'def push(\n    x: float, y: "Any",\n) -> float:  # why\n    """Doc."""',
        ),
        ("SCALE = 2", "SCALE: int = (2)"),
        ('"negative"', 'f"{x} is negative"'),
        ("return 4", "return 40"),
    ],
)
def test_a_fingerprint_ignores_what_cannot_change_a_result(edited, old, new):
    assert edited(old, new) == edited()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("SCALE = 2", "SCALE = 2.5", [True, False]),
        ("= 3", "= 30", [True, False]),
        ("sqrt as", "cbrt as", [True, False]),
        ("x < 0", "x <= 0", [True, False]),
        ("5 * x", "5 + x", [False, True]),
    ],
)
def test_a_change_reaches_only_the_code_that_uses_it(edited, old, new, changed):
    assert [a != b for a, b in zip(edited(old, new), edited(), strict=True)] == changed


def test_a_fingerprint_is_the_same_everywhere(edited):
    assert edited() == ("0a136378e7", "729db8b72e")


def test_settings_count_and_closures_are_refused():
    partials = (functools.partial(table, padding=x) for x in ("", " "))
    assert len({fingerprint(table), fingerprint(table, {"n": 1}), *map(fingerprint, partials)}) == 4
    with pytest.raises(TypeError, match="top-level"):
        fingerprint(lambda: 1)


def test_an_entry_of_other_code_is_hidden_then_replaced(tmp_path):
    old, new = (Results(tmp_path / "results.json", made_by) for made_by in ("old", "new"))
    assert (old.get("a", lambda: 1), old.get("a", lambda: 2), old.get("b", lambda: 3)) == (1, 1, 3)
    assert new.entries == {}
    assert new.get("a", lambda: 4) == 4
    assert (old.entries, new.entries) == ({"b": 3}, {"a": 4})


def test_writers_of_one_file_lose_nothing(tmp_path):
    def save(number):
        Results(tmp_path / "results.json", "x").get(str(number), lambda: number)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(24)))
    assert Results(tmp_path / "results.json", "x").entries == {str(n): n for n in range(24)}


def test_tables_replace_those_on_a_page():
    page = "Text\n<!-- a -->\n|old|\n|---|\n\n|other|\n"
    new = table(["A"], [[None]], padding="")
    assert with_tables(page, {"a": new}) == "Text\n<!-- a -->\n|A|\n|---|\n|–|\n\n|other|\n"
    with pytest.raises(ValueError, match="<!-- b -->"):
        with_tables(page, {"b": new})


@pytest.mark.parametrize("best", [-9, -1, 0, 2])
@pytest.mark.parametrize("start", [[-1, 0, 1], [0], [4, 5, 6]])
def test_the_search_grows_until_its_best_rate_is_inside(best, start):
    tried = []

    def loss(notch):
        tried.append(notch)
        return math.inf if notch > 2 else abs(notch - best)

    assert best_notch(loss, start) == best
    assert {best - 1, best + 1} <= set(tried)
    assert len(tried) == len(set(tried))


def test_the_search_keeps_to_its_bounds_or_gives_up():
    assert best_notch(float, [2], lowest=0) == 0
    with pytest.raises(ValueError, match="edge"):
        best_notch(float, [2])
