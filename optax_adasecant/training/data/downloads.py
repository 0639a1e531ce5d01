"""Downloads MNIST and Fashion-MNIST, from the addresses that TensorFlow Datasets records."""

from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from optax_adasecant.training.data import idx
from optax_adasecant.training.errors import explained

NAMES = ("mnist", "fashion_mnist")
_TIMEOUT_SECONDS = 15


def download(name: str, root: Path) -> list[Path]:
    """Fetches the IDX files, but skips TFDS's preparation: it needs TensorFlow, and shuffles.

    TFDS's own downloader never times out, and offline it retries for minutes.
    """
    import pooch

    folder = root / "downloads" / name
    files = _published_files(name)
    urls = {url.rpartition("/")[2].removesuffix(".gz"): url for url in files}

    def fetch(file: str) -> Path:
        published = files[urls[file]]
        # TFDS, and release 0.1.0 through it, saved these files here under other names.
        for path in folder.glob("*"):
            is_as_long = path.is_file() and path.stat().st_size == published.size
            if is_as_long and pooch.file_hash(str(path)) == published.checksum:
                return path
        downloader: Any = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        return Path(
            pooch.retrieve(
                urls[file], published.checksum, f"{file}.gz", folder, downloader=downloader
            )
        )

    pooch.get_logger().setLevel("WARNING")
    with (
        explained(f"cannot download {name}", OSError, ValueError),
        tqdm(idx.FILE_NAMES, f"Downloading {name}", unit="file", delay=1, disable=None) as names,
    ):
        return [fetch(file) for file in names]


def _published_files(name: str) -> dict[str, Any]:
    """The URL, size and SHA-256 of each file."""
    import tensorflow_datasets as tfds

    return tfds.builder_cls(name).url_infos or {}
