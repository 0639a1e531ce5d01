"""Boardman and Trappenberg's annealing tuner, and SVMs that tune themselves with it.

The searches minimize any cost over named ranges. The plots are in
`optax_adasecant.tuning.plots`, so that importing this package does not load Matplotlib.

Reference:
    Boardman and Trappenberg, "A Heuristic for Free Parameter Optimization with Support Vector
    Machines", IJCNN 2006.
"""

from ._annealing import anneal
from ._baselines import coarse_to_fine_search, grid_search, random_search
from ._penalty import penalized_cost
from ._ranges import Choice, Integer, Linear
from ._result import Evaluation, SearchResult
from ._search import Recorder, SearchError, SearchOptions, run_search
from ._space import SearchSpace
from ._spiral import make_spiral
from ._svc import PenalizedSVC, SelfTuningSVC
from ._svr import PenalizedSVR, SelfTuningSVR

__all__ = [
    "Choice",
    "Evaluation",
    "Integer",
    "Linear",
    "PenalizedSVC",
    "PenalizedSVR",
    "Recorder",
    "SearchError",
    "SearchOptions",
    "SearchResult",
    "SearchSpace",
    "SelfTuningSVC",
    "SelfTuningSVR",
    "anneal",
    "coarse_to_fine_search",
    "grid_search",
    "make_spiral",
    "penalized_cost",
    "random_search",
    "run_search",
]
