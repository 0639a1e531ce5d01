"""The quality benchmark's tables."""

import statistics
from collections.abc import Iterator

from benchmarks.quality.methods import METHODS, OURS, UNTUNED_PEERS
from benchmarks.quality.scores import BASELINE, Scores, geometric_mean, names
from benchmarks.quality.workloads import FULL_BATCH, GROUPS, WORKLOADS
from benchmarks.results import Results, fixed, table

COLUMNS = (*OURS, "muon", *UNTUNED_PEERS)


def targets(scores: Scores) -> str:
    def column(group: str) -> Iterator[tuple[str, str | None]]:
        every, noisy = names(group), names(group, full_batch=False)
        ratios = scores.ratios(noisy, "block")
        yield "Geometric mean of loss / tuned NAdamW's", fixed(geometric_mean(ratios), 3)
        yield "Worst workload", fixed(max(ratios, default=None), 3)
        full_batch = scores.ratios(set(every) & set(FULL_BATCH), "block")
        yield "Full batch", fixed(max(full_batch, default=None))
        for peer in UNTUNED_PEERS:
            against = scores.ratios(every, "block", peer)
            wins = f"{sum(x < 1 for x in against)} of {len(every)}" if against else None
            yield f"Lower than `{peer}`", wins
        for method, peer in (("block_orthogonal", "muon"), ("block_low_memory", "block")):
            mean = geometric_mean(scores.ratios(noisy, method, peer))
            yield f"`{method}` / `{peer}`, geometric mean", fixed(mean, 3)
        runs = [score for name in every for m in OURS if (score := scores.get(name, m))]
        diverged = f"{sum(x.diverged for x in runs)} of {sum(len(x.curves) for x in runs)}"
        yield "Runs of our three that diverged", diverged

    columns = [dict(column(group)) for group in GROUPS]
    rows = ([measure, *(column[measure] for column in columns)] for measure in columns[0])
    return table(["Measure", *(group.capitalize() for group in GROUPS)], rows)


def final_losses(scores: Scores, group: str) -> str:
    def row(name: str) -> list[str | None]:
        baseline = scores.get(name, BASELINE)
        loss = baseline and f"{baseline.loss:.3g} ({baseline.rate})"
        return [f"`{name}`", loss, *(fixed(scores.ratio(name, method)) for method in COLUMNS)]

    noisy = names(group, full_batch=False)
    means = (fixed(geometric_mean(scores.ratios(noisy, method))) for method in COLUMNS)
    rows = [*map(row, names(group)), ["**Geometric mean**", None, *means]]
    return table(["Workload", "NAdamW's loss (rate)", *(f"`{x}`" for x in COLUMNS)], rows)


def costs(scores: Scores, workload: str, method: str) -> tuple[float, float, float] | None:
    """Steps, time, and time with the sweeps, to reach NAdamW's final loss, over NAdamW's own."""
    share, seconds = scores.share_to_baseline(workload, method), scores.times().entries
    own, baseline = scores.get(workload, method), scores.get(workload, BASELINE)
    if not (share and own and baseline and method in seconds.get(workload, {})):
        return None
    run = seconds[workload][method] / seconds[workload][BASELINE]
    return share, share * run, (own.rates_tried - 1 + share) * run / baseline.rates_tried


def time_to_baseline(scores: Scores) -> str:
    rows = []
    for group in GROUPS:
        for method in (method for method in METHODS if method != BASELINE):
            reached = [name for name in names(group) if scores.share_to_baseline(name, method)]
            timed = [cost for name in reached if (cost := costs(scores, name, method))]
            means = (fixed(geometric_mean([cost[i] for cost in timed])) for i in range(3))
            if reached:
                rows.append(
                    [group, f"`{method}`", f"{len(reached)} of {len(names(group))}", *means]
                )
    return table(["Group", "Method", "Reaches it on", "Steps", "Time", "Time with sweeps"], rows)


def workloads(scores: Scores) -> str:
    """Each workload, with `block`'s time for a run and how often each bound sets its step size."""

    def row(name: str) -> list[str | None]:
        seen = block.observed if (block := scores.get(name, "block")) else []
        shares = (
            f"{statistics.fmean(x[bound] for x in seen):.0%}" if seen else None
            for bound in ("floor", "ceiling", "cap")
        )
        seconds = scores.times().entries.get(name)
        run = fixed(seconds and seconds["block"] / seconds[BASELINE])
        return [f"`{name}`", WORKLOADS[name].__doc__, run, *shares]

    header = ["Workload", "What it is", "Time / NAdamW's", "At floor", "At ceiling", "At cap"]
    return table(header, map(row, WORKLOADS))


def distilgpt2(results: Results) -> str:
    runs = {k.split(" seed")[0]: x[-1] for k, x in results.entries.items() if " seed" in k}
    best = min((x for name, x in runs.items() if x and name.startswith("AdamW")), default=None)
    losses = {"Before fine-tuning": results.entries.get("pretrained"), **runs}
    rows = ([name, fixed(x, 4), fixed(x and best and x / best, 3)] for name, x in losses.items())
    return table(["Optimizer", "Held-out loss", "Over the best AdamW's"], rows)


def tables(scores: Scores) -> dict[str, str]:
    return {
        "Summary": targets(scores),
        **{f"Final loss: {group}": final_losses(scores, group) for group in GROUPS},
        "Time to NAdamW's loss": time_to_baseline(scores),
        "Workloads": workloads(scores),
        "distilgpt2": distilgpt2(Results(scores.folder / "distilgpt2.json")),
    }
