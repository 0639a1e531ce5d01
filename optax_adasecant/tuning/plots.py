"""Pictures of searches and fitted models. Each draws on `ax`, or a new figure, and returns it."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from ._checks import check_choice
from ._ranges import Choice, Integer, Linear, Logarithmic, Range
from ._result import Evaluation, SearchResult, as_text
from ._svc import SelfTuningSVC

_RESOLUTION = 200


def plot_cost_surface(
    result: SearchResult, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The cost, brighter where lower, with the best point, its group and the centre of mass.

    Each pixel shows the nearest evaluation, grey if it failed. `x` and `y` name the axes, by
    default the first two that vary; further axes are projected away, keeping the lowest cost. A
    search over a single axis is drawn as cost against that axis.
    """
    view = _View(result, x, y)
    ax = view.label(ax)
    points = view.points
    if view.is_plane:
        _draw_nearest_costs(ax, points, result.costs, view.is_discrete)
    else:
        ax.plot(*points[np.argsort(points[:, 0])].T, ".-", color="tab:blue", linewidth=0.7)
    group = points[list(result.group)]
    ax.plot(*group.T, "o", color="black", fillstyle="none", markersize=5, label="group")
    view.mark_best_and_centre(ax)
    return ax


def plot_search_path(
    result: SearchResult, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """A dot per evaluation, with annealing's accepted moves joined. Axes as for the surface."""
    view = _View(result, x, y)
    ax = view.label(ax)
    failed = np.isinf(result.costs)
    ax.plot(*view.points[~failed].T, ".", color="tab:blue", markersize=4, label="evaluated")
    if failed.any() and view.is_plane:
        ax.plot(*view.points[failed].T, "x", color="grey", markersize=4, label="failed")
    if result.path:
        ax.plot(*view.points[list(result.path)].T, color="tab:orange", linewidth=1, label="moves")
    view.mark_best_and_centre(ax)
    return ax


def plot_search_paths(results: Mapping[str, SearchResult]) -> list[Axes]:
    """Several searches side by side on shared axes, such as annealing and random search."""
    if not results:
        raise ValueError("results must map at least one title to a SearchResult.")
    size = (4.8 * len(results), 4.4)
    figure = plt.figure(figsize=size, layout="constrained")
    axes = figure.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for ax, (title, result) in zip(axes, results.items(), strict=True):
        plot_search_path(result, ax=ax).set_title(title, parse_math=False)
    return list(axes)


def plot_class_weight(
    model: SelfTuningSVC,
    X: ArrayLike,
    y: ArrayLike,
    *,
    steps: int = 25,
    ax: Axes | None = None,
    **fit_params: Any,
) -> Axes:
    """Cross-validated accuracy against the weights (1 − w, w) of two classes.

    The fitted model's other parameters stay fixed. `fit_params` are `sample_weight` and `groups`.
    """
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ValueError(f"This plot needs two classes, got {len(model.classes_)}.")
    params = {name: value for name, value in model.best_params_.items() if name != "weight_ratio"}
    if model.class_weight not in ("balanced", "search"):
        # Weights that sum to 1 halve C, so w = 0.5 is then the unweighted model itself.
        params["C"] *= 2
    fixed = {name: (value, value) for name, value in params.items()}
    ratio = model.best_params_.get("weight_ratio", 1)
    reach = max(np.exp(3), ratio, 1 / ratio)
    sweep: Any = clone(model)
    sweep.set_params(
        class_weight="search",
        search="grid",
        budget=steps,
        ranges=fixed | {"weight_ratio": (1 / reach, reach)},
        balanced_subsets=False,
        time_budget=None,
        max_iter=model.svm_.max_iter,
    )
    ratios, accuracies = np.transpose(
        sorted(
            (evaluation.params["weight_ratio"], evaluation.details.get("accuracy", np.nan))
            for evaluation in sweep.fit(X, y, **fit_params).search_result_.evaluations
        )
    )
    ax = _labelled(ax, f"weight of class {model.classes_[1]}", "cross-validated accuracy")
    ax.plot(ratios / (1 + ratios), accuracies, ".-")
    ax.set_xlim(0, 1)
    return ax


def plot_regression(
    models: Mapping[str, Any], X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """The fits of some named regressors: curves over one feature, else predicted against true."""
    features, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    if features.ndim != 2:
        raise ValueError(f"X must have a row per sample, got shape {features.shape}.")
    lines = []
    if features.shape[1] == 1:
        ax = _labelled(ax, _column_names(X)[0], "y")
        ax.plot(features[:, 0], y, ".", color="grey", markersize=4)
        line = np.linspace(features.min(), features.max(), _RESOLUTION)
        for model in models.values():
            lines += ax.plot(line, model.predict(_like(X, line[:, None])))
    else:
        ax = _labelled(ax, "true y", "predicted y")
        ax.axline((y.mean(), y.mean()), slope=1, color="grey", linewidth=1)
        for model in models.values():
            lines += ax.plot(y, model.predict(X), ".", markersize=4)
    _legend(ax, lines, list(models))
    return ax


def plot_decision_surface(
    model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """The regions that a fitted classifier of two features gives each class, under the data."""
    features, y = np.asarray(X, dtype=float), np.asarray(y)
    if features.ndim != 2 or features.shape[1] != 2:
        raise ValueError(f"This plot needs two features, got X of shape {features.shape}.")
    ax = _labelled(ax, *_column_names(X))
    margin = 0.05 * np.where(np.ptp(features, axis=0) > 0, np.ptp(features, axis=0), 1)
    xs, ys, pixels = _raster(features.min(axis=0) - margin, features.max(axis=0) + margin)
    regions = np.searchsorted(model.classes_, model.predict(_like(X, pixels))).reshape(xs.shape)
    colours = [f"C{index}" for index in range(len(model.classes_))]
    palette = ListedColormap(colours)
    ax.pcolormesh(xs, ys, regions, cmap=palette, vmin=-0.5, vmax=len(colours) - 0.5, alpha=0.25)
    dots = [
        ax.plot(*features[y == label].T, ".", color=colour, markersize=5)[0]
        for label, colour in zip(model.classes_, colours, strict=True)
    ]
    ax.locator_params(nbins=5)
    _legend(ax, dots, list(model.classes_))
    return ax


class _View:
    """A search seen along two of its axes, or along one with the cost as the other."""

    def __init__(self, result: SearchResult, x: str | None, y: str | None) -> None:
        space = result.space
        for name in (x, y):
            check_choice("An axis", name, [*space.names, None])
        if x is not None and x == y:
            raise ValueError(f"x and y must differ, got {x!r} for both.")
        varying = [name for name, width in zip(space.names, space.width, strict=True) if width]
        spare = (name for name in varying or space.names if name not in (x, y))
        self.names = [name for name in (x or next(spare, None), y or next(spare, None)) if name]
        self.is_plane = len(self.names) == 2
        self.axes = [space.axes[space.names.index(name)] for name in self.names]
        self.is_discrete = np.array([isinstance(axis, Choice | Integer) for axis in self.axes])
        self.result = result
        self.points = np.array([self._place(each) for each in result.evaluations])

    def _place(self, evaluation: Evaluation) -> list[float]:
        values = [evaluation.params[name] for name in self.names]
        place = list(map(_position, self.axes, values))
        return place if self.is_plane else [*place, evaluation.cost]

    def label(self, ax: Axes | None) -> Axes:
        titles = [
            f"ln {name}" if isinstance(axis, Logarithmic) else name
            for name, axis in zip(self.names, self.axes, strict=True)
        ]
        ax = _labelled(ax, titles[0], titles[1] if self.is_plane else "cost")
        for side, axis in zip((ax.xaxis, ax.yaxis), self.axes, strict=False):
            _set_ticks(side, axis)
        return ax

    def mark_best_and_centre(self, ax: Axes) -> None:
        ax.plot(*self._place(self.result.best), "s", color="black", markersize=7, label="best")
        centre = self._place(self.result.centre)
        ax.plot(*centre, "^", color="white", markeredgecolor="black", markersize=7, label="centre")
        _legend(ax, *ax.get_legend_handles_labels())


def _position(axis: Range, value: Any) -> float:
    """Where a value is drawn: at itself on an even scale, otherwise at its coordinate."""
    is_even = isinstance(axis, Linear) or (isinstance(axis, Integer) and not axis.log)
    return value if is_even else axis.coordinate(value)


def _set_ticks(side: Axis, axis: Range) -> None:
    if isinstance(axis, Integer) and not axis.log:
        side.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif isinstance(axis, Choice | Integer):
        ticks = axis.grid(*axis.bounds, axis.size if isinstance(axis, Choice) else 5)
        side.set_ticks(ticks, [as_text(axis.value(tick)) for tick in ticks], parse_math=False)


def _draw_nearest_costs(
    ax: Axes, points: np.ndarray, costs: np.ndarray, is_discrete: np.ndarray
) -> None:
    order = np.argsort(costs)
    points, first = np.unique(points[order], axis=0, return_index=True)
    costs = np.ma.masked_invalid(costs[order][first])
    extent = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    # The first and last of a few discrete values get bands as wide as the others'.
    gaps = extent / np.maximum([len(np.unique(column)) - 1 for column in points.T], 1)
    margin = np.maximum(0.025 * extent, is_discrete * gaps / 2)
    xs, ys, pixels = _raster(points.min(axis=0) - margin, points.max(axis=0) + margin)
    nearest = pairwise_distances_argmin(pixels / extent, points / extent).reshape(xs.shape)
    # A few diverged evaluations would otherwise leave every useful one the same colour.
    ceiling = np.quantile(costs.compressed(), 0.9)
    colours = plt.get_cmap("viridis_r").with_extremes(bad="lightgrey")
    mesh = ax.pcolormesh(xs, ys, costs[nearest], cmap=colours, vmax=ceiling)
    ax.figure.colorbar(mesh, ax=ax, label="cost", extend="max")


def _raster(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    xs, ys = np.meshgrid(*np.linspace(low, high, _RESOLUTION).T)
    return xs, ys, np.column_stack([xs.ravel(), ys.ravel()])


def _labelled(ax: Axes | None, x: str, y: str) -> Axes:
    """Here and in legends, names come from the user, so a "$" in one must not start mathtext."""
    ax = ax or plt.figure(layout="constrained").add_subplot()
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def _legend(ax: Axes, handles: list[Any], labels: list[Any]) -> None:
    # Labels are set afterwards because Matplotlib may drop those that start with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), loc="best", fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), parse_math=False)


def _column_names(X: Any) -> list[str]:
    default = ["x"] if np.shape(X)[1] == 1 else ["x₁", "x₂"]
    return [str(name) for name in getattr(X, "columns", default)]


def _like(X: Any, values: np.ndarray) -> Any:
    """`values` as a data frame if X is one, since a model fitted on a frame expects its names."""
    if not hasattr(X, "columns"):
        return values
    return type(X)(dict(zip(X.columns, values.T, strict=True)))
