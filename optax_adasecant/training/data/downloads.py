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

    folder, published = root / "downloads" / name, _published_files(name)
    downloader: Any = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)

    def fetch(file: str) -> Path:
        url, info = next(item for item in published.items() if item[0].endswith(f"/{file}.gz"))
        # TFDS, and release 0.1.0 through it, saved these files here under other names.
        as_long = (p for p in folder.glob("*") if p.is_file() and p.stat().st_size == info.size)
        saved = next((p.name for p in as_long if pooch.file_hash(str(p)) == info.checksum), None)
        local = saved or f"{file}.gz"
        return Path(pooch.retrieve(url, info.checksum, local, folder, downloader=downloader))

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
