"""The contents of `settings.json`: enough to check a resumed run, and to predict."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from optax_adasecant.training.data.columns import Column
from optax_adasecant.training.data.encoding import Encoding
from optax_adasecant.training.data.extent import Extent
from optax_adasecant.training.data.scaling import Scaling
from optax_adasecant.training.formats import check_version, versioned
from optax_adasecant.training.settings import Settings


class Description(NamedTuple):
    settings: Settings
    fingerprint: str
    classes: list[Any]
    encoding: Encoding

    def to_json(self) -> dict[str, Any]:
        shape, columns, scaling, extent = self.encoding
        data = {
            "fingerprint": self.fingerprint,
            "classes": self.classes,
            "shape": shape,
            "columns": columns and [column._asdict() for column in columns],
            "scaling": scaling._asdict(),
            "extent": extent._asdict(),
        }
        return versioned(settings=dataclasses.asdict(self.settings), data=data)

    @classmethod
    def from_json(cls, document: dict[str, Any], source: object) -> "Description":
        """Reads this release's format, or an earlier one."""
        check_version(document, source)
        data = document["data"]
        if document["format_version"] == 1:
            data = _from_version_1(data)
        columns = data["columns"] and [Column(**column) for column in data["columns"]]
        encoding = Encoding(
            data["shape"], columns, Scaling(**data["scaling"]), Extent(**data["extent"])
        )
        return cls(Settings(**document["settings"]), data["fingerprint"], data["classes"], encoding)


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """Keeps the stored scaling, and infers from it roughly where the training rows lay."""
    scaling = data["scaling"]
    offset, spread = np.array(scaling["offset"]), np.array(scaling["spread"])
    # `none` tells nothing, and an extent with no width finds no row far.
    below, above = {"range": (0, 1), "standard": (4, 4), "none": (0, 0)}[scaling["rule"]]
    low, high = offset - below * spread, offset + above * spread
    typical = (low + high) / 2 if data["features"] > 3 else 0
    least_peak = float(np.max(np.abs(typical))) / 2
    return data | {
        "shape": [data["features"]],
        "columns": None,
        "scaling": scaling | {"precision": "float64"},
        "extent": Extent(low.tolist(), high.tolist(), least_peak)._asdict(),
    }
