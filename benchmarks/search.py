"""The search for a peer's learning rate."""

import math
from collections.abc import Callable, Iterable

MAX_RATES = 20


def best_notch(
    loss: Callable[[int], float],
    start: Iterable[int],
    lowest: float = -math.inf,
    highest: float = math.inf,
) -> int:
    """Tries the notches in `start`, then more, until the best has a worse one on either side.

    A notch is a place on a grid of rising rates. Lower ones are tried first and win ties, so the
    search walks down from rates that all diverge. It stays within `lowest` and `highest`.
    """
    losses = {notch: loss(notch) for notch in start}
    while len(losses) <= MAX_RATES:
        best = min(sorted(losses), key=losses.__getitem__)
        untried = [x for x in (best - 1, best + 1) if x not in losses and lowest <= x <= highest]
        if not untried:
            return best
        losses[untried[0]] = loss(untried[0])
    raise ValueError(f"the best of {MAX_RATES} rates is still at the edge of those tried")
