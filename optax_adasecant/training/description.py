"""The contents of `settings.json`: enough to check a resumed run, and to predict."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from optax_adasecant.training.data.cells import Format
from optax_adasecant.training.data.columns import Column
from optax_adasecant.training.data.encoding import Encoding, layout
from optax_adasecant.training.data.extent import Extent
from optax_adasecant.training.data.raw import Reading
from optax_adasecant.training.data.scaling import Scaling
from optax_adasecant.training.formats import check_version, versioned
from optax_adasecant.training.settings import Settings


class Description(NamedTuple):
    settings: Settings
    fingerprint: str
    classes: list[Any]
    encoding: Encoding

    def reading(self) -> Reading:
        """How to read rows as this run did."""
        usual = Reading(self.settings.label_column)
        named = usual.in_encoding(self.settings.encoding).encodings[-1]
        # New rows may well be UTF-8, but UTF-16 and the like can pass for that too.
        order = ["utf-8", named] if "a".encode(named) == b"a" else [named, "utf-8"]
        return usual._replace(
            encodings=order,
            literal=self.settings.labels_are_classes,
            columns=[column.name for column in self.encoding.columns or []],
            shape=self.encoding.shape,
            classes=self.classes,
        )

    def to_json(self) -> dict[str, Any]:
        shape, columns, scaling, extent, target = self.encoding
        data = {
            "fingerprint": self.fingerprint,
            "classes": self.classes,
            "shape": shape,
            "columns": columns and [c._asdict() | {"format": c.format._asdict()} for c in columns],
            "scaling": scaling._asdict(),
            "extent": extent._asdict(),
            "target": target and target._asdict(),
        }
        return versioned(settings=dataclasses.asdict(self.settings), data=data)

    @classmethod
    def from_json(cls, document: dict[str, Any], source: object) -> "Description":
        """Reads this release's format, or an earlier one."""
        check_version(document, source)
        settings, data = document["settings"], document["data"]
        if document["format_version"] == 1:
            data = _from_version_1(data)
        if document["format_version"] <= 2:
            settings = settings | {"task": "classification", "labels_are_classes": True}
            data = _from_version_2(data)
        encoding = Encoding(
            data["shape"],
            _columns(data["columns"]),
            Scaling(**data["scaling"]),
            Extent(**data["extent"]),
            data["target"] and Scaling(**data["target"]),
        )
        return cls(Settings(**settings), data["fingerprint"], data["classes"], encoding)


def _columns(stored: list[dict[str, Any]] | None) -> list[Column] | None:
    columns = [Column(**c)._replace(format=Format(**c["format"])) for c in stored or []]
    return columns or None


def _from_version_2(data: dict[str, Any]) -> dict[str, Any]:
    """That format did not tell numbers from dates, and its extent took in the categories."""
    columns = [
        column | {"format": {"kind": "category"} if column["categories"] else {"unit": ""}}
        for column in data["columns"] or []
    ]
    is_number = layout(_columns(columns), math.prod(data["shape"]))[1] < 0
    extent = data["extent"]
    if not is_number.all():
        bounds = (np.broadcast_to(extent[end], is_number.shape) for end in ("low", "high"))
        low, high = (values[is_number].tolist() for values in bounds)
        extent = Extent(low, high, 0.0)._asdict()
    return data | {"columns": columns, "extent": extent, "target": None}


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
