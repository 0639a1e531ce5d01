import numpy as np
import pytest
from PIL import ExifTags, Image

from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.data.folders import read_pictures
from optax_adasecant.training.data.raw import Reading
from optax_adasecant.training.errors import TrainingError
from tests.training.support import blobs, idx_files, save_pictures


def test_subfolders_are_classes_and_stray_files_are_ignored(tmp_path, caplog):
    save_pictures(tmp_path, ("bus", "car", "train"))
    clean = load_dataset(tmp_path, scaling="none")
    assert (clean.classes, clean.encoding.shape) == (["bus", "car", "train"], [4, 4, 1])
    assert clean.train.inputs[0].tolist() == blobs()["x_train"][0].ravel().tolist()

    strays = "notes.txt bus/Thumbs.db bus/._000.png bus/a.h5 __MACOSX/a.png .cache/a.png docs/a.pdf"
    for name in strays.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("no picture")
    (tmp_path / "car" / "loop").symlink_to(tmp_path)
    Image.new("RGB", (500, 90)).save(tmp_path / "banner.png")
    assert load_dataset(tmp_path, scaling="none").fingerprint() == clean.fingerprint()
    assert "banner.png" in caplog.text
    assert "bus/Thumbs.db" in caplog.text


@pytest.mark.parametrize(
    "folders",
    [("train", "test"), ("seg_train", "seg_test"), ("train", "eval"), ("Train", "hold_out")],
)
def test_folders_named_for_splits_are_splits(tmp_path, folders):
    for folder, split in zip(folders, ("train", "test"), strict=True):
        save_pictures(tmp_path / folder, ("0", "1", "10"), split)
    data = load_dataset(tmp_path)
    assert (data.classes, len(data.test.labels)) == ([0, 1, 10], 31)


def test_a_split_of_unknown_name_is_not_taken_for_a_class(tmp_path):
    for folder in ("train", "unseen"):
        save_pictures(tmp_path / folder)
    with pytest.raises(TrainingError, match="'unseen' and 'train' have the same subfolders"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, labels_are_classes=True).classes == ["train", "unseen"]


@pytest.mark.parametrize("name", ["fox/a.HEIC", "cat/a.dng", "fox/no_ending"])
def test_a_picture_that_would_be_skipped_is_refused(tmp_path, name):
    content = (save_pictures(tmp_path) / "cat" / "000.png").read_bytes()
    (tmp_path / "fox").mkdir()
    (tmp_path / name).write_bytes(b"unreadable" if "." in name else content)
    with pytest.raises(TrainingError, match=f"cannot read '{name}'"):
        load_dataset(tmp_path)


def test_a_resumed_run_reads_its_folder_as_it_did(tmp_path):
    """Runs of format 2 took `eval` for a class, and passed over HEIC."""
    for folder in ("train", "eval"):
        save_pictures(tmp_path / folder)
    (tmp_path / "train" / "a.heic").touch()
    raw = read_pictures(tmp_path, Reading(classes=["eval", "train"], resuming=True))
    assert (set(raw.train.labels), raw.test) == ({"eval", "train"}, None)


def test_modes_and_sizes_may_be_mixed(tmp_path):
    orange = Image.new("RGB", (90, 40), (200, 100, 50))
    expected = {
        "rgb.JPG": (orange, (200, 100, 50)),
        "cmyk.jpeg": (orange.convert("CMYK"), (200, 100, 50)),
        "palette.gif": (orange.quantize(), (200, 100, 50)),
        "grey.bmp": (Image.new("L", (7, 7), 80), 80),
        "bits.png": (Image.new("1", (32, 32), 1), 255),
        "deep.png": (Image.new("I;16", (9, 70), 80 * 257), 80),
        "deep.tif": (Image.new("I;16B", (9, 70), 80 * 257), 80),
        "clear.png": (Image.new("RGBA", (5, 5), (0, 0, 0, 0)), 255),
        "half.png": (Image.new("LA", (5, 5), (0, 128)), 127),
    }
    for name, (image, _) in expected.items():
        image.save(tmp_path / name)
    split = read_pictures(tmp_path).train
    assert (split.inputs.shape, split.labels) == ((9, 32, 32, 3), None)
    for name, pixels in zip(split.files, split.inputs, strict=True):
        assert abs(pixels - expected[name][1]).max() <= 2, name


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_a_photograph_is_turned_upright(tmp_path, name):
    upright, exif = np.arange(15, dtype=np.uint8).reshape(3, 5), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(read_pictures(tmp_path).train.inputs[0, ..., 0], upright)


def test_a_folder_of_idx_files_is_read_as_such(tmp_path):
    for name, content in idx_files().items():
        (tmp_path / name).write_bytes(content)
    assert load_dataset(tmp_path).fingerprint() == load_dataset(data_dir=tmp_path).fingerprint()


def test_a_bad_folder_names_the_cause(tmp_path):
    with pytest.raises(TrainingError, match="holds no pictures"):
        load_dataset(tmp_path)
    with pytest.raises(TrainingError, match="needs a subfolder"):
        load_dataset(save_pictures(tmp_path) / "cat")
    picture = tmp_path / "dog" / "001.png"
    picture.write_bytes(picture.read_bytes()[:45])
    with pytest.raises(TrainingError, match=r"cannot read the picture .*dog/001\.png"):
        load_dataset(tmp_path)
