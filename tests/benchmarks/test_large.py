import jax
import jax.numpy as jnp
import pytest
from flax import nnx

from benchmarks.large import lowered, race, report
from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality.cli import DOCS
from benchmarks.quality.llama import Llama
from benchmarks.quality.task import Trainer
from benchmarks.results import Results, with_tables


@pytest.mark.parametrize(("size", "millions"), [("125M", 125), ("30M", 30)])
def test_the_sizes_are_as_named(size, millions):
    shape, context, batch, _ = race.SIZES[size]
    params = jax.eval_shape(lambda: nnx.state(Llama(shape, nnx.Rngs(0))))
    assert sum(x.size for x in jax.tree.leaves(params)) == pytest.approx(1e6 * millions, rel=0.03)
    assert context * batch >= 64_000


@pytest.fixture
def quick_compiles():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def test_a_tiny_race_stops_in_time_and_resumes(tmp_path, monkeypatch, capsys, quick_compiles):
    results = tmp_path / "race.json"
    race.main(results, ("tiny",), minutes=0)
    assert "Out of time" in capsys.readouterr().out
    race.main(results, ("tiny",))
    first, runs = capsys.readouterr().out, Results(results).entries
    assert "complete" in first
    assert {key.split()[1] for key in runs} == {"matrix", "matrix_budget", *race.FIRST_NOTCHES}
    ends = [runs[report.run_key("tiny", "matrix", x)]["losses"][-1] for x in (0.5, 1)]
    assert ends[1] < ends[0] < jnp.log(300)
    monkeypatch.delattr(Trainer, "compile")
    race.main(results, ("tiny",))
    assert capsys.readouterr().out == first


def test_a_short_text_is_refused(tmp_path):
    (text := tmp_path / "short.txt").write_text("A few words.")
    with pytest.raises(ValueError, match=r"short\.txt holds"):
        race.main(tmp_path / "race.json", ("tiny",), text)


@pytest.mark.parametrize("name", ["muon", "soap", "nadamw"])
def test_a_peer_treats_stacked_layers_as_separate_ones(name):
    optimizer, layers = (
        OPTIMIZERS[name].build(Plan(20, 1e-2, 0.1)),
        {"w": (2, 6, 6), "gain": (2, 6)},
    )
    grads = {k: jax.random.normal(jax.random.key(0), (12, *x)) for k, x in layers.items()}

    @jax.jit
    def last_update(grads):
        params = jax.tree.map(lambda x: x[0], grads)
        step = lambda state, grad: optimizer.update(grad, state, params)[::-1]  # noqa: E731
        return jax.tree.map(lambda x: x[-1], jax.lax.scan(step, optimizer.init(params), grads)[1])

    stacked, alone = (
        last_update({"stack": grads}),
        last_update({k: x[:, 1] for k, x in grads.items()}),
    )
    for key in layers:
        assert jnp.allclose(stacked["stack"][key][1], alone[key], atol=1e-5)


def test_the_page_shows_todays_counts():
    page = (DOCS / "results" / "gpu.md").read_text("utf-8")
    assert page == with_tables(page, {"lowered": lowered.counts_table(race.SIZES["125M"].shape)})
