"""Parses the command line."""

import contextlib
import dataclasses
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import tyro

from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.processes import Cluster
from optax_adasecant.training.settings import Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags:
    """Trains a maxout network. With no flags: Adasecant on scikit-learn's digits."""

    out: Path | None = None
    """Folder for the settings, metrics, learning curve and checkpoints. Without it none is kept."""
    resume: bool = False
    """Continue the run in --out. Flags left out keep that run's values."""
    training: Settings = dataclasses.field(default_factory=Settings)
    cluster: Cluster = dataclasses.field(default_factory=Cluster)


def parse_flags(argv: Sequence[str] | None) -> Flags:
    """Parses `argv` over the defaults or, on --resume, over the settings of the run."""
    flags = _parse(argv, Flags())
    if flags.resume and flags.out is not None:
        folder = RunFolder(flags.out)
        if folder.settings_file.exists():
            return _parse(argv, Flags(training=folder.read_description().settings))
    return flags


def _parse(argv: Sequence[str] | None, defaults: Flags) -> Flags:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                Flags,
                prog="adasecant-train",
                args=argv,
                default=defaults,
                config=(tyro.conf.OmitArgPrefixes,),
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        raise TrainingError(f"{_first_paragraph(complaint.getvalue())} (see --help)") from None


def _first_paragraph(box: str) -> str:
    """Takes the cause out of the box that tyro draws around it."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", box).strip().splitlines()[1:]
    texts = (line.strip("│─╰╯ ") for line in lines)
    return " ".join(itertools.takewhile(bool, texts))
