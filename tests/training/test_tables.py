import csv
import gzip
import io
import logging
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.errors import TrainingError
from tests.training.support import animals

FRAME = animals()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
GAPS = ("N/A", "NULL", "NA", "?")


@pytest.fixture
def load(tmp_path):
    def load(content, name="table.csv", label_column="kind", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_parquet() if name.endswith("parquet") else written(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        options = {"scaling": "none"} | options
        return load_dataset(tmp_path / name, label_column=label_column, **options)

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
    "a row with no label": CLEAN + "9,,,,,12\n",
    "a space after each separator": CLEAN.replace(',"', ', "'),
    "units": written(weights_as("{} kg".format)),
    "rupees": written(weights_as("₹{}".format)),
    "a spreadsheet's errors": written(
        FRAME.assign(age=FRAME["age"].astype(object).fillna("#REF!"))
    ),
    "labels that are gaps": CLEAN + "".join(f"1,{gap},1,black,True,0\n" for gap in GAPS),
    "a total among the labels": HEADER + "240000,Total,,,,120\n" + "".join(LINES),
    "a total with a label": CLEAN + "TOTAL:,cat,1200,,,120\n,,,,,\n",
    "a total above a footnote": CLEAN + "Total,cat,1200,,,120\n,,,from the census,,\n",
    "a total in a column with no name": written(index=True) + "Total,1,cat,1,,,1\n",
    "joined files": "\ufeff".join(
        HEADER + "".join(part) + "1,Total,,,,\n" for part in (LINES[:50], LINES[50:])
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, form):
    data, clean = load(SAME_TABLE[form]), load(CLEAN)
    assert (data.fingerprint(), data.classes) == (clean.fingerprint(), clean.classes)
    assert names(data) == names(clean)


def workbook(**sheets):
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


def test_workbooks_and_compressed_files_read_as_csv_does(load, caplog):
    frame = FRAME.assign(born=pd.date_range("2020-01-01", periods=120, freq="37h"))
    clean = load(frame).fingerprint()
    assert load(gzip.compress(written(frame).encode()), "table.CSV.gz").fingerprint() == clean
    assert load(workbook(notes=FRAME[["age"]], data=frame), "table.xlsx").fingerprint() == clean
    assert "sheets that are not used: 'notes'" in caplog.text
    for name, content in {"a.csv.gz": gzip.compress(CLEAN.encode())[:-20], "a.xlsx": CLEAN}.items():
        with pytest.raises(TrainingError, match=f"cannot read .*{name}"):
            load(content, name)


@pytest.mark.parametrize("labels", [["✓", "✗"], [">50K", "≤50K"], ["Ж", "М"], ["a", "Ã©"]])
def test_valid_utf8_is_utf8(load, labels):
    assert load(FRAME.assign(kind=labels * 60)).classes == labels


@pytest.mark.parametrize("encoding", ["CP1251", "shift_jis", "utf-16-le"])
def test_any_other_encoding_may_be_named(load, encoding):
    content = written(FRAME.assign(kind=["да", "нет"] * 60)).encode(encoding)
    assert load(content, encoding=encoding).classes == ["да", "нет"]
    with pytest.raises(TrainingError, match="not text in ascii"):
        load(content, encoding="ascii")


def test_quoted_cells_may_span_lines(load):
    data = load(FRAME.assign(coat=['long,\n12" tail', "short"] * 60))
    assert data.encoding.columns[2].categories == ['long,\n12" tail', "short"]


def column_of(load, cells, *types):
    """What a column's cells become, unscaled."""
    frame = FRAME[["kind", "speed"]].assign(x=np.resize(np.array(cells, object), 120))
    data = load(frame, column_types=[f"x={kind}" for kind in types])
    (column,) = data.encoding.columns[1:]
    return column.categories or data.train.inputs[: len(cells), 1:].tolist()


DAYS = pd.to_datetime(["2024-01-22", "2024-08-01", "2023-12-05"])
SECONDS = [[np.float32(day.timestamp())] for day in DAYS]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y/%-m/%-d", "%d-%b-%y", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%Y %H:%M", "%B %-d, %Y"),
        *("%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT01:00:00+01:00", "%d %b %Y"),
    ],
)
def test_dates_however_written(load, form):
    assert column_of(load, [day.strftime(form) for day in DAYS]) == SECONDS


@pytest.mark.parametrize("gap", ["?", "9999-12-31", "0000-00-00", "12/31/9999", "unknown"])
def test_a_date_that_is_none_is_a_gap(load, gap):
    *dates, last = column_of(load, [*DAYS.strftime("%Y-%m-%d"), gap])
    assert dates == [[*seconds, 0] for seconds in SECONDS]
    assert last == [*SECONDS[0], 1]


MANY = [str(number) for number in range(250, 280)]
SEATS = [f"{row}{seat}" for row in range(1, 5) for seat in "ABCDEF"]


@pytest.mark.parametrize(
    ("cells", "types", "expected"),
    [
        (["$77,302", "$950"], [], [[77302], [950]]),
        (["1,250.5", "9999.5"], [], [[1250.5], [9999.5]]),
        (["1 year", "2 years"], [], [[1], [2]]),
        (["21.5 °C", "0", "-3°C"], [], [[21.5], [0], [-3]]),
        ([*MANY, "V285"], [], [*MANY, "V285"]),
        (["1 month", "1 year"], [], ["1 month", "1 year"]),
        (SEATS, [], SEATS),
        (["250", "0401"], ["category"], ["0401", "250"]),
        (["1,250", "2"], ["decimal-comma"], [[1.25], [2]]),
        (["7", "some"], ["number"], [[7, 0], [7, 1]]),
        (["01/08/2024"], ["day-first"], SECONDS[1:2]),
        (["08/01/2024"], ["month-first"], SECONDS[1:2]),
        (["20240801"], ["date"], SECONDS[1:2]),
    ],
)
def test_what_a_column_becomes(load, cells, types, expected):
    assert column_of(load, cells, *types) == expected


@pytest.mark.parametrize("odd", ["150 lb", "3k"])
def test_mixed_units_are_refused(load, odd):
    with pytest.raises(
        TrainingError, match=r"'x' should hold numbers, written alike.*column-types"
    ):
        column_of(load, [*(f"{number} kg" for number in MANY), odd])


def test_how_each_column_is_read_is_reported(load, caplog):
    caplog.set_level(logging.INFO)
    load(weights_as("{} kg".format).assign(born="31/01/2024"))
    for line in ("numbers, in kg: 'weight'", "4 categories: 'coat'", "dates, day-first: 'born'"):
        assert line in caplog.text


COUNTER = np.arange(1001, 1121)


@pytest.mark.parametrize(
    "identifiers",
    [
        COUNTER,
        COUNTER[::-1] * 10,
        COUNTER + 5000 * (COUNTER > 1060),
        np.where(COUNTER == 1050, 1049, COUNTER),
        np.where(COUNTER == 1050, np.nan, COUNTER),
        np.sort(np.random.default_rng(0).choice(400, 120, replace=False)),
        [f"C{min(number, 1119)}" for number in COUNTER],
    ],
)
def test_an_identifier_is_left_out_whatever_its_name(load, identifiers):
    assert "customer" not in names(load(FRAME.sort_values("kind").assign(customer=identifiers)))


@pytest.mark.parametrize("spread", [10, 100, 1000, 10**5])
def test_sorted_measurements_are_kept(load, spread):
    incomes = np.sort(np.random.default_rng(0).normal(0, spread, 120).round())
    assert "income" in names(load(FRAME.assign(income=incomes)))


def test_categories_take_no_room_for_their_features(load):
    values = np.random.default_rng(0).integers(0, 1000, (20_000, 3)).astype(str)
    frame = pd.DataFrame(np.char.add("v", values)).assign(kind=np.arange(20_000) % 2)
    content = written(frame)
    tracemalloc.start()
    data = load(content)
    data.fingerprint()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert data.features == 3000
    assert peak < 20_000 * 3000 * 4 / 5


@pytest.mark.parametrize("scaling", ["range", "standard", "robust"])
def test_categories_are_scaled_as_their_features_would_be(load, from_npz, scaling):
    plain = load(CLEAN)
    rows = np.concatenate([split.inputs for split in (plain.train, plain.valid, plain.test)])
    expected = from_npz({"x": rows, "y": FRAME["kind"].to_numpy(str)}, scaling=scaling)
    scaled = load(CLEAN, scaling=scaling)
    np.testing.assert_allclose(scaled.test.inputs, expected.test.inputs, atol=1e-5)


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
        (["YES", "NO", "NA"], ["NO", "YES"]),
        (["total", "partial", "None"], ["None", "partial", "total"]),
        ([True, False, True], ["False", "True"]),
    ],
)
def test_labels_keep_their_spelling(load, name, labels, classes):
    assert load(FRAME.assign(kind=labels * 40), name).classes == classes


def test_labels_may_be_taken_as_written(load):
    data = load(FRAME.assign(kind=["N/A", "yes"] * 60), labels_are_classes=True)
    assert data.classes == ["N/A", "yes"]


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
        (CLEAN + "1,cat\n", "line 122: expected 6 cells, got 2"),
        (CLEAN + "heavy,cat,1,black,True,0\n", "'weight' should hold numbers.*'heavy'"),
        (CLEAN + "inf,cat,1,black,True,0\n", "'weight' holds infinity"),
        (written(WHOLE, sep=";").replace("1234", "1.234"), "'1.234', which can be read in two"),
        ('weight,kind\n1,"cat\n2,dog\n3,cat\n', "line 2: a quotation mark"),
        ('weight,kind\n0,ok\n1,"big\n2,ok\n3,12" tall\n4,ok\n', "line 3: a quotation mark"),
        ('weight,kind\n1,"big\n2,ok\n3,12"\n4,ok\n', "line 2: a quotation mark"),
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
    with pytest.raises(TrainingError, match="no input column 'wieght'"):
        load(CLEAN, column_types=["wieght=number"])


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
