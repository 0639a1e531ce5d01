import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin
from sklearn.metrics import r2_score, root_mean_squared_error

from optax_adasecant.training.cli import predict_main
from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.plot import confusion_matrix_png
from optax_adasecant.training.predict import load_classifier, load_predictor
from tests.training.support import animals, blobs, contents, metrics, run, save_pictures

pytestmark = pytest.mark.filterwarnings("error:.*far outside")

FRAME = animals()
FORMULAS = ("=1+1", "@dog", "-3")
QUICKLY = (
    "--optimizer=adam",
    "--learning-rate=0.03",
    "--epochs=5",
    "--input-dropout=0",
    "--hidden-dropout=0",
)


def best(out, metric="valid_error"):
    return min(reversed(metrics(out)), key=lambda row: row[metric])


@pytest.fixture(scope="module")
def on_table(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    FRAME.to_csv(folder / "animals.csv", index=False)
    data = "--dataset", folder / "animals.csv", "--label-column=kind"
    run(*small, *QUICKLY, *data, "--out", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def on_images(small, tmp_path_factory):
    """Trained on `blobs` as 2 × 4 pixels of two channels."""
    folder = tmp_path_factory.mktemp("images")
    arrays = {k: a.reshape(-1, 2, 4, 2) if k[0] == "x" else a for k, a in blobs().items()}
    np.savez(folder / "images.npz", **arrays)
    run(*small, *QUICKLY, "--dataset", folder / "images.npz", "--out", folder / "run")
    return folder / "run"


@pytest.fixture
def answers(tmp_path, capfd):
    """Runs the command, and returns the table that it wrote and the line that it printed."""

    def predict(*flags):
        capfd.readouterr()
        assert predict_main([*map(str, flags), "--out", str(tmp_path / "answers.csv")]) == 0
        table = pd.read_csv(tmp_path / "answers.csv", dtype={"prediction": str})
        return table, capfd.readouterr().out

    return predict


def test_a_table_gets_a_row_of_answers_for_each_row(on_table, answers, tmp_path):
    FRAME[100:].to_csv(tmp_path / "new.csv", index=False)
    matrix = tmp_path / "plots" / "matrix.png"
    table, line = answers(on_table, tmp_path / "new.csv", "--confusion-matrix", matrix)
    assert list(table) == ["prediction", "probability_cat", "probability_dog", "probability_élan"]
    error = np.mean(table["prediction"].to_numpy() != FRAME["kind"][100:].to_numpy())
    assert error == best(on_table)["test_error"] < 0.2
    assert f"error {error:.2%}" in line
    np.testing.assert_allclose(
        table.iloc[:, 1:], load_classifier(on_table).probabilities(FRAME[100:]), atol=1e-6
    )
    with Image.open(matrix) as picture:
        assert picture.format == "PNG"


def test_columns_are_matched_by_name(on_table, answers, tmp_path):
    expected, _ = answers(on_table, on_table.parent / "animals.csv")
    other = FRAME.drop(columns="kind").iloc[:, ::-1].assign(note="n")
    (tmp_path / "new.csv").write_text("Title\n" + other.to_csv(sep=";", decimal=","))
    other.to_parquet(tmp_path / "new.parquet")
    for name in ("new.csv", "new.parquet"):
        table, line = answers(on_table, tmp_path / name)
        pd.testing.assert_frame_equal(table, expected)
        assert "error" not in line
    classifier = load_classifier(on_table)
    for rows in (other, FRAME.drop(columns="kind").to_numpy()):
        assert classifier.predict(rows).tolist() == expected["prediction"].tolist()
    with pytest.raises(ValueError, match="lacks the columns 'speed'"):
        classifier.predict(FRAME.drop(columns="speed"))


def test_gaps_and_new_values_keep_their_rows(on_table, answers, tmp_path, caplog):
    rows = (
        "weight,age,coat,tame,speed,kind\n1000,,green,,0,cat\n3000,,,,2,\n1000,5,black,True,0,yak\n"
    )
    (tmp_path / "new.csv").write_text(rows)
    table, line = answers(on_table, tmp_path / "new.csv")
    assert table["prediction"].tolist() == ["cat", "élan", "cat"]
    assert "(1 of 2 with labels)" in line
    assert "'green'" in caplog.text
    assert "no class 'yak'" in caplog.text


def test_empty_rows_headers_and_totals_get_answers_but_no_score(on_table, answers, tmp_path):
    header, row = "weight,age,coat,tame,speed,kind\n", "1000,5,black,True,0,cat\n"
    (tmp_path / "new.csv").write_text(f"{header}{row},,,,,\n\n,,\n{header}{row}Total,9,,,0,cat\n")
    table, line = answers(on_table, tmp_path / "new.csv")
    assert len(table) == 6
    assert table.iloc[0].equals(table.iloc[4])
    assert "(0 of 2 with labels)" in line


def test_only_untouched_outputs_are_replaced(on_table, answers, refusal, tmp_path):
    out, matrix = tmp_path / "answers.csv", tmp_path / "matrix.png"
    flags = on_table, on_table.parent / "animals.csv", "--confusion-matrix", matrix
    for _ in range(2):
        answers(*flags)
    ours = out.read_text()
    for edited in (
        ours.replace("\n", ',"checked"\n'),
        ours.replace("\n", ",0\n").replace('",0\n', '","probability_mine"\n', 1) + "note\n",
        ours.replace('"cat"', '"dog"', 1),
    ):
        out.write_text(edited)
        assert "does not hold answers" in refusal(*flags, "--out", out, command="predict")
        assert out.read_text() == edited

    with Image.open(matrix) as picture:
        notes = PngImagePlugin.PngInfo()
        for key, text in picture.text.items():
            notes.add_text(key, text)
        drawn_on = picture.copy()
    drawn_on.putpixel((0, 0), 0)
    for options in ({}, {"pnginfo": notes}):
        drawn_on.save(matrix, **options)
        before = matrix.read_bytes()
        assert "does not hold a matrix" in refusal(*flags, command="predict")
        assert matrix.read_bytes() == before


def test_regression(small, answers, refusal, tmp_path):
    prices = (50 * FRAME["weight"] + 20_000 * (FRAME["coat"] == "white")).round()
    source, out = tmp_path / "prices.csv", tmp_path / "run"
    FRAME.assign(price=prices.map("${:,.0f}".format)).to_csv(source, index=False)
    run(
        *small,
        *QUICKLY[:2],
        "--dataset",
        source,
        "--label-column=price",
        "--epochs=5",
        "--out",
        out,
    )
    run("--out", out, "--resume", "--epochs=8")
    errors = prices - load_predictor(out).predict(FRAME)
    data = load_dataset(source, label_column="price")
    assert r2_score(prices, prices - errors) > 0.95
    spread = data.encoding.target.spread[0]
    predicted = load_predictor(out).network(data.test.inputs)[:, 0]
    row = best(out, "valid_rmse")
    assert row["test_r2"] == pytest.approx(r2_score(data.test.labels, predicted), rel=1e-4)
    rmse = spread * root_mean_squared_error(data.test.labels, predicted)
    assert row["test_rmse"] == pytest.approx(rmse, rel=1e-4)

    for _ in range(2):
        table, line = answers(out, source)
    np.testing.assert_allclose(table["prediction"].astype(float), prices - errors)
    assert (
        f"RMSE {np.sqrt(np.mean(errors**2)):.4g}, R² {r2_score(prices, prices - errors):.4f}"
        in line
    )
    FRAME.assign(price=["to be set", 5] * 60).to_csv(tmp_path / "new.csv", index=False)
    assert "(60 with targets)" in answers(out, tmp_path / "new.csv")[1]
    (edited := tmp_path / "answers.csv").write_text('"prediction"\n1\n')
    assert "does not hold answers" in refusal(out, source, "--out", edited, command="predict")
    flags = out, source, "--confusion-matrix", tmp_path / "matrix.png"
    assert "is for classes" in refusal(*flags, command="predict")


def test_new_rows_are_read_as_the_training_rows_were(small, answers, refusal, tmp_path):
    days = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    frame = FRAME.assign(
        weight=FRAME["weight"].map("{} kg".format), born=days, kind=["да", "нет"] * 60
    )
    source, new, out = tmp_path / "all.csv", tmp_path / "new.csv", tmp_path / "run"
    frame.to_csv(source, index=False, encoding="cp1251")
    data = "--dataset", source, "--label-column=kind", "--encoding=cp1251"
    run(*small, *QUICKLY, *data, "--epochs=1", "--out", out)
    run("--out", out, "--resume", "--dataset", shutil.copy(source, new))
    expected, line = answers(out, source)
    assert "of 120 with labels" in line
    for born in ("05/02/2024", "2024-02-05"):  # Alone, the first could be in May.
        frame[35:36].assign(born=born).to_csv(new, index=False)
        np.testing.assert_allclose(answers(out, new)[0].iloc[0, 1], expected.iloc[35, 1], atol=1e-6)
    frame[35:36].assign(weight="150 lb").to_csv(new, index=False)
    assert "has '150 lb'" in refusal(out, new, command="predict")


def test_arrays_with_and_without_labels(on_images, answers, tmp_path, capfd):
    source = on_images.parent / "images.npz"
    expected, line = answers(on_images, source)
    assert f"31 rows; error {best(on_images)['test_error']:.2%}" in line
    assert "120 rows" in answers(on_images, source, "--split=train", "--checkpoint=best")[1]
    flat = blobs()["x_test"].reshape(-1, 16)
    np.save(tmp_path / "x.npy", flat)
    np.savez(tmp_path / "x.npz", flat)
    pd.DataFrame(flat).to_csv(tmp_path / "x.csv")
    for name in ("x.npy", "x.npz", "x.csv"):
        pd.testing.assert_frame_equal(answers(on_images, tmp_path / name)[0], expected)
    assert predict_main([str(on_images), str(tmp_path / "x.npy")]) == 0
    assert capfd.readouterr().out == (tmp_path / "answers.csv").read_text()


def test_pictures_and_names_that_look_like_formulas(small, answers, tmp_path):
    pets = save_pictures(tmp_path / "pets", FORMULAS)
    run(*small, *QUICKLY, "--dataset", pets, "--out", tmp_path / "run")
    with Image.open(pets / "=1+1" / "000.png") as picture:
        picture.resize((40, 40), Image.Resampling.NEAREST).convert("RGB").save(pets / "+a;=b.png")
    table, line = answers(tmp_path / "run", pets)
    assert "121 rows" in line
    assert "of 120 with labels" in line
    assert set(table["prediction"]) == {"'=1+1", "'@dog", "-3"}
    assert table.iloc[0, :2].tolist() == ["'+a;=b.png", "'=1+1"]
    cells = csv.reader(io.StringIO((tmp_path / "answers.csv").read_text()))
    assert {cell for row in cells for cell in row if cell[0] in "=+-@"} == {"-3"}
    assert len(answers(tmp_path / "run", pets / "+a;=b.png")[0]) == 1


def test_another_order_of_axes_is_refused(on_images):
    images = blobs()["x_test"].reshape(-1, 2, 4, 2)
    with pytest.raises(ValueError, match=r"shape \(2, 4, 2\), got rows of shape \(2, 2, 4\)"):
        load_classifier(on_images).predict(images.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("factor", [1 / 255, 257.0])
def test_pixels_on_another_scale_are_reported(on_images, factor):
    with pytest.warns(UserWarning, match="31 of 31 rows lie far outside"):
        load_classifier(on_images).predict(blobs()["x_test"].reshape(-1, 16) * factor)


def test_unnamed_columns_in_another_order_are_reported(on_table):
    with pytest.warns(UserWarning, match="120 of 120 rows lie far outside"):
        load_classifier(on_table).predict(
            FRAME[["speed", "age", "coat", "tame", "weight"]].to_numpy()
        )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("run", "required: INPUT"),
        ("nowhere new.csv", "settings.json"),
        ("run absent.csv", "absent.csv: No such file"),
        ("run digits", "expected rows of 5 values"),
        ("run words.csv", "'weight' should hold numbers"),
        ("run new.csv --out new.csv", "does not hold answers"),
        ("run new.csv --out run/settings.json", "does not hold answers"),
        ("run new.csv --out run", "does not hold answers"),
        ("run new.csv --out new.csv/answers.csv", "cannot write"),
        ("run new.csv --out s3://bucket/answers.csv", "is an address"),
        ("run new.csv --label-column kind", "no column 'kind'"),
        ("run new.csv --confusion-matrix matrix.png", "no labels"),
        ("run new.csv --confusion-matrix new.csv", "must name a .png"),
        ("run new.csv --split test", "no test split"),
    ],
)
def test_bad_input_gets_one_line(on_table, refusal, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(on_table, "run")
    FRAME.drop(columns="kind").to_csv("new.csv", index=False)
    FRAME.assign(weight="heavy").to_csv("words.csv", index=False)
    before = contents(tmp_path)
    assert cause in refusal(*flags.split(), command="predict")
    assert contents(tmp_path) == before


def test_labels_in_the_matrix_stay_text():
    picture = confusion_matrix_png(np.array([0, -1]), np.array([0, 1]), ["$\\oops{$", "b"])
    assert picture.startswith(b"\x89PNG")
