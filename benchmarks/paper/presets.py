"""How large each experiment is."""

import dataclasses
from pathlib import Path
from typing import Literal

from benchmarks.paper.baselines import Screening
from benchmarks.paper.runs import Net

PresetName = Literal["quick", "one-core", "full"]


@dataclasses.dataclass(frozen=True)
class Contest:
    """Every optimizer on one net."""

    net: Net
    screening: Screening
    epochs: int
    other_epochs: dict[str, int] = dataclasses.field(default_factory=dict)
    """The methods that do not train for `epochs`."""

    def epochs_of(self, method: str) -> int:
        return self.other_epochs.get(method, self.epochs)


@dataclasses.dataclass(frozen=True)
class Preset:
    """Sizes of nets, and lengths of runs in epochs."""

    shallow: Contest
    deep: Contest
    large_batch_epochs: int
    ablation_net: Net
    ablation_epochs: int
    steadiness_epochs: int
    seeds: tuple[int, ...]
    """For the ablation and the claims. The figures have one seed."""
    results: Path
    images: Path


_ROOT = Path(__file__).parents[2]
_PAPER = Net(2, 240, 5)
_SMALL = Net(2, 48, 3)
_THIN = Net(16, 32, 2, hidden_keep=0.95, widened_init=True)

PRESETS: dict[PresetName, Preset] = {
    "quick": Preset(
        shallow=Contest(_SMALL, Screening(0.1, 1), epochs=3),
        deep=Contest(_THIN, Screening(0.1, 1), epochs=3),
        large_batch_epochs=3,
        ablation_net=_SMALL,
        ablation_epochs=3,
        steadiness_epochs=5,
        seeds=(0,),
        results=Path("runs/paper-quick"),
        images=Path("runs/paper-quick"),
    ),
    "one-core": Preset(
        shallow=Contest(
            _PAPER, Screening(0.2, 5, slack=0.25), epochs=100, other_epochs={"adasecant": 50}
        ),
        deep=Contest(_THIN, Screening(0.4, 20), epochs=20),
        large_batch_epochs=50,
        ablation_net=_SMALL,
        ablation_epochs=3,
        steadiness_epochs=8,
        seeds=(0, 1, 2),
        results=_ROOT / "benchmarks/paper/results",
        images=_ROOT / "docs/images",
    ),
    "full": Preset(
        shallow=Contest(_PAPER, Screening(10, 100), epochs=350),
        deep=Contest(Net(16, 240, 5, hidden_keep=0.9), Screening(5, 30), epochs=100),
        large_batch_epochs=500,
        ablation_net=_PAPER,
        ablation_epochs=50,
        steadiness_epochs=50,
        seeds=(0, 1, 2),
        results=Path("runs/paper-full"),
        images=Path("runs/paper-full"),
    ),
}
