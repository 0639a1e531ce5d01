"""The flags of both commands. Nothing slow is imported here, so `--help` answers at once."""

import argparse
import dataclasses
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from optax_adasecant.training.choices import CheckpointName, SplitName
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.settings import Cluster, Settings, flag


class TrainFlags(NamedTuple):
    out: str | None
    resume: bool
    settings: dict[str, Any]
    """Only those that were given, since a resumed run has its own values for the others."""
    cluster: Cluster


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TrainingError(f"{message} (see --help)")


def parse_train_flags(argv: Sequence[str] | None) -> TrainFlags:
    parser = _Parser(
        "adasecant-train",
        "%(prog)s [--dataset DATASET] [--out OUT] [--resume] [options]",
        "Trains a maxout network. With no flags: on scikit-learn's digits.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--out", help="folder for the settings, metrics and checkpoints; without it none is kept"
    )
    parser.add_argument(
        "--resume",
        action=argparse.BooleanOptionalAction,
        help="continue the run in --out; flags left out keep that run's values",
    )
    for kind in (Settings, Cluster):
        group = parser.add_argument_group(kind.__name__.lower(), kind.__doc__)
        for field in dataclasses.fields(kind):
            group.add_argument(flag(field.name), **_argument(field))
    given = vars(parser.parse_args(argv))
    settings, cluster = (
        {field.name: given[field.name] for field in dataclasses.fields(kind) if field.name in given}
        for kind in (Settings, Cluster)
    )
    Settings(**settings)  # Refuses a bad value before the slow imports.
    return TrainFlags(given["out"], bool(given["resume"]), settings, Cluster(**cluster))


def parse_predict_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        "adasecant-predict",
        description="Applies a trained network to rows, and scores it if they have labels.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("run", metavar="RUN", help="the folder that adasecant-train wrote")
    add("source", metavar="INPUT", help="what --dataset takes, an .npy file or one picture")
    add("--out", help="the CSV file to write; without it, standard output")
    add(
        "--checkpoint",
        choices=typing.get_args(CheckpointName),
        default="best",
        help="that with the lowest validation error (the default), or the last epoch's",
    )
    add("--confusion-matrix", metavar="PNG", help="a picture to draw, if the rows have labels")
    add("--label-column", help="the column of a table with the labels; by default as in training")
    add(
        "--split",
        choices=typing.get_args(SplitName),
        help="of an input with several; by default the last of these that it has",
    )
    add("--data-dir", help="as for adasecant-train")
    add("--encoding", help="of a text file that is neither UTF-8, UTF-16 nor as in training")
    return parser.parse_args(argv)


def _argument(field: dataclasses.Field[Any]) -> dict[str, Any]:
    """The options of `add_argument` for a field, from its type and its metadata."""
    options = {"default": argparse.SUPPRESS, **field.metadata}
    if field.default not in (None, False, ()) or type(field.default) is int:
        options["help"] += f" (default: {field.default})"
    is_optional = typing.get_origin(field.type) in (typing.Union, types.UnionType)
    kind: Any = typing.get_args(field.type)[0] if is_optional else field.type
    if kind is bool:
        return options | {"action": argparse.BooleanOptionalAction}
    if typing.get_origin(kind) is tuple:
        return {"nargs": "*", "metavar": "NAME"} | options
    if typing.get_origin(kind) is typing.Literal:
        return options | {"choices": typing.get_args(kind)}
    return options | {"type": _or_none(kind) if is_optional else kind}


def _or_none(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def value(text: str) -> Any:
        return None if text == "None" else convert(text)

    value.__name__ = convert.__name__  # argparse names the function when it fails.
    return value
