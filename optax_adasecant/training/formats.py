"""The version that stored settings and checkpoints carry."""

from typing import Any

from optax_adasecant.training.errors import TrainingError

# Version 2 added to `settings.json` the shape, the columns and the extent of the training rows.
# Version 3 added the task, and how each column is written; the optimizers' states changed too.
FORMAT_VERSION = 3


def versioned(**fields: Any) -> dict[str, Any]:
    """A JSON document of the current format."""
    return {"format_version": FORMAT_VERSION, **fields}


def check_version(document: dict[str, Any], source: object) -> None:
    """Refuses a document of a format that this release does not know."""
    version = document["format_version"]
    if version > FORMAT_VERSION:
        raise TrainingError(
            f"{source} has format version {version}, but this release reads up to version "
            f"{FORMAT_VERSION}; upgrade optax-adasecant"
        )
