import csv
import re

import numpy as np
import pandas as pd
import pytest

from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.errors import TrainingError
from tests.training.support import animals

FRAME = animals()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def load(tmp_path):
    def load(content, name="table.csv", label_column="kind", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_parquet() if name.endswith("parquet") else written(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name, scaling="none", label_column=label_column, **options)

    return load


def written(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def weights_as(pattern):
    return FRAME.assign(weight=FRAME["weight"].map(pattern))


def names(data):
    return [column.name for column in data.encoding.columns]


def test_each_kind_of_column_becomes_its_features(load):
    data = load(CLEAN)
    assert data.classes == ["cat", "dog", "élan"]
    expected = np.column_stack(
        [
            FRAME["weight"],
            FRAME["age"].fillna(FRAME["age"].median()),
            FRAME["age"].isna(),
            pd.get_dummies(FRAME["coat"].fillna("")),
            FRAME[["tame", "speed"]].astype(float),
        ]
    )
    inputs = np.concatenate([data.train.inputs, data.valid.inputs, data.test.inputs])
    np.testing.assert_allclose(inputs, expected, rtol=1e-6)
    np.testing.assert_array_equal(data.test.labels, np.arange(100, 120) % 3)


SAME_TABLE = {
    "semicolons": written(sep=";"),
    "tabs": written(sep="\t"),
    "pipes": written(sep="|"),
    "decimal commas": written(sep=";", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "an index": written(index=True),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": written(sep="\t").encode("utf-16"),
    "Windows-1252": written(lineterminator="\r\n").encode("cp1252"),
    "carriage returns": written(lineterminator="\r"),
    "empty rows": "\n" + HEADER + ",,,,,\n \n".join(LINES) + "\n,,\n",
    "a title": "Animals; by kind, 2024\n\nkind,,,,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + written(sep=";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": written(sep=";").replace(";", " ; "),
    "NA": written(na_rep="NA"),
    "question marks": written(FRAME.assign(age=FRAME["age"].astype(object).fillna("?"))),
    "thousands": written(weights_as("{:,.2f}".format)),
    "dollars": written(weights_as("${:,.2f}".format)),
    "euros": written(
        weights_as(lambda w: f"{w:,.2f} €".translate({44: ".", 46: ","})), sep=";", decimal=","
    ),
    "a label column in capitals": CLEAN.replace("kind", "KIND"),
    "a separate accent": CLEAN.replace("é", "e\u0301", 1),
    "one category in capitals": CLEAN.replace("black", "BLACK", 1),
    "a no-break space": CLEAN.replace("red, ", "red,\xa0", 1),
    "a minus at the end": re.sub(r"-([\d.]+)", r"\1-", CLEAN),
    "a row with no label": CLEAN + "sum,,,,,12\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, form):
    data, clean = load(SAME_TABLE[form]), load(CLEAN)
    assert (data.fingerprint(), data.classes) == (clean.fingerprint(), clean.classes)
    assert data.encoding == clean.encoding


def test_parquet_reads_as_csv_does(load):
    frame = FRAME.assign(born=pd.date_range("2020-01-01", periods=120, freq="37h"))
    stored = frame.astype({"coat": "category", "kind": "category", "age": "Int8"})
    stored.index = [7] * 120
    data, clean = load(stored, "table.parquet"), load(frame)
    assert (data.fingerprint(), data.encoding) == (clean.fingerprint(), clean.encoding)
    assert load(written(frame, date_format="%Y/%m/%d %H:%M")).fingerprint() == clean.fingerprint()
    assert data.train.inputs[0, -1] == pd.Timestamp("2020-01-01").timestamp()


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, 2, -1], [-1, 2, 10]),
        ([1.0, 2.0, np.nan], [1, 2]),
        (["007", "7", "1.10"], ["007", "1.10", "7"]),
        (["NA", "None", "EU "], ["EU", "NA", "None"]),
        (["1", "2", "NA"], [1, 2]),
        ([True, False, True], ["False", "True"]),
    ],
)
def test_labels_keep_their_spelling(load, name, labels, classes):
    assert load(FRAME.assign(kind=labels * 40), name).classes == classes


def test_columns_that_cannot_help_are_left_out_and_reported(load, caplog):
    useless = {
        "PassengerId": np.arange(120)[::-1] * 3,
        "n": np.arange(1, 121),
        "name": [f"Rex {row}" for row in range(120)],
        "seen": [f"0{row % 9 + 1}/02/2024" for row in range(120)],
        "nothing": np.nan,
    }
    data = load(FRAME.assign(**useless), ignore_columns=["coat"])
    assert names(data) == ["weight", "age", "tame", "speed"]
    assert all(f"{name!r} is left out" in caplog.text for name in useless)


def test_a_few_numbers_among_words_are_categories(load):
    data = load(FRAME.assign(age=["0", "1", "2", "3+"] * 30))
    assert data.encoding.columns[1].categories == ["0", "1", "2", "3+"]


WHOLE = FRAME[["kind"]].assign(weight=[987, 1234, 2500] * 40)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("".join(LINES), "no column 'kind'"),
        ("1,2,0\n3,4,1\n", "no header"),
        (CLEAN.replace("kind", "sort"), "no column 'kind'; its first row has 'weight', 'sort'"),
        (CLEAN.replace("cat", "Cat.", 1), "'Cat.' and 'cat' look like one class"),
        ("a,b,c\nmean,x,1\nkind,y,2\nmean,z,3\n", "no column 'kind'; its first row has 'a'"),
        (CLEAN.replace("age", "speed"), "several columns are called 'speed'"),
        (CLEAN + "1,cat\n", "Expected 6 columns, got 2: 1,cat"),
        (CLEAN + "heavy,cat,1,black,True,0\n", "'weight' should hold numbers.*'heavy'"),
        (CLEAN + "inf,cat,1,black,True,0\n", "'weight' holds infinity"),
        (written(WHOLE).replace("1234", '"1,234"'), "'1,234', which may have decimals or thous"),
        (written(WHOLE, sep=";").replace("1234", "1.234"), "'1.234', which may have decimals"),
        ('weight,kind\n1,"cat\n2,dog\n3,cat\n', "never closed"),
        (written(FRAME.assign(kind=FRAME["weight"])), "real-valued targets"),
        (written(FRAME[["kind"]]), "no column to learn from"),
        (FRAME.to_parquet(), "not text"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_bad_table_names_the_cause(load, content, cause):
    with pytest.raises(TrainingError, match=f"table.csv.*{cause}"):
        load(content)


def test_the_flags_that_a_table_needs(load):
    with pytest.raises(TrainingError, match=r"needs --label-column.*'weight', 'kind'"):
        load(CLEAN, label_column=None)
    with pytest.raises(TrainingError, match="no column 'wieght' to ignore"):
        load(CLEAN, ignore_columns=["wieght"])


def test_damaged_or_nested_parquet_is_refused(load):
    with pytest.raises(TrainingError, match=r"cannot read .*table\.parquet"):
        load(FRAME.to_parquet()[:-9], "table.parquet")
    with pytest.raises(TrainingError, match="cannot read the column 'vector'"):
        load(FRAME.assign(vector=[[1, 2]] * 120), "table.parquet")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**32 + 1)
    with pytest.raises(TrainingError, match="more than the limit"):
        load_dataset(tmp_path / "huge.csv", label_column="kind")
