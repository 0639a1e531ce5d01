import concurrent.futures
import math
import subprocess

import numpy as np
import pytest

from benchmarks import results
from benchmarks.origin import UNKNOWN, Origin, commit, current_origin
from benchmarks.results import Results, origins_table, table, with_tables
from benchmarks.search import best_notch


def test_the_commit_is_marked_only_if_code_differs(tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path, text=True)

    assert commit(tmp_path) == "unknown"
    (tmp_path / "package").mkdir()
    (tmp_path / "package/rule.py").write_text("x = 1")
    git("init"), git("add", "."), git("commit", "-m", "First")
    (tmp_path / "results.json").write_text("[]")
    assert commit(tmp_path) == git("log", "--format=%h").strip()
    (tmp_path / "package/rule.py").write_text("x = 2")
    assert commit(tmp_path) == git("log", "--format=%h-dirty").strip()


def test_an_entry_keeps_its_origin_until_it_is_forgotten(tmp_path, monkeypatch):
    saved = Results(tmp_path / "results.json", ("numpy",))
    assert [saved.get(key, lambda x=x: x) for x, key in enumerate("aab")] == [0, 0, 2]
    old, new = current_origin(("numpy",)), Origin("abc1234", "numpy 9")
    assert old.versions == f"numpy {np.__version__}"
    monkeypatch.setattr(results, "current_origin", lambda _: new)
    saved.forget(lambda key: key == "a")
    assert [saved.get(key, lambda: 3) for key in "ab"] == [3, 2]
    assert saved.origins == {"a": new, "b": old}


def test_a_file_without_origins_still_opens(tmp_path):
    saved = Results(tmp_path / "results.json")
    saved.path.write_text('{"a @0a136378e7": [1], "rows": 2}')
    saved.get("b", lambda: 3)
    assert saved.entries == {"a": [1], "rows": 2, "b": 3}
    assert saved.origins == {"a": UNKNOWN, "rows": UNKNOWN, "b": current_origin()}


def test_each_origin_gets_one_row():
    old, new = Origin("a1", "jax 1"), Origin("b2", "jax 2")
    text = origins_table([("muon", old), ("block", new), ("adam", old), ("muon", old)])
    assert text.splitlines()[2:] == ["|a1|jax 1|adam; muon (2)|", "|b2|jax 2|block|"]


def test_writers_of_one_file_lose_nothing(tmp_path):
    def save(number):
        Results(tmp_path / "results.json").get(str(number), lambda: number)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(24)))
    assert Results(tmp_path / "results.json").entries == {str(n): n for n in range(24)}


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
