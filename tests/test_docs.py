"""The manual's code runs, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import jax.numpy as jnp
import optax
import pytest

import optax_adasecant

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if samples(p)], ids=lambda page: page.name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(samples(page)), page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "name",
    [
        "adasecant",
        "block_adasecant",
        "matrix_adasecant",
        "secant_step",
        "diagnostics",
        "upgrade_state",
    ],
)
def test_docstring_examples(name):
    names = {x: getattr(optax_adasecant, x) for x in optax_adasecant.__all__} | {
        "jnp": jnp,
        "optax": optax,
    }
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
