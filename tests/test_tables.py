"""Files of raw rows, as people really save them."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys

import pandas as pd
import pytest

from hogwild import Featurizer
from hogwild.data.tables import Table, sources

CLEAN = "y,id,price,note\na,001,1.5,first one\nb,1,NA,NA\na,9007199254740993,-2.25,\n"
COLUMNS = {
    "id": ["001", "1", "9007199254740993"],
    "price": ["1.5", "NA", "-2.25"],
    "note": ["first one", "NA", ""],
}
TABS = CLEAN.replace(",", "\t")


@pytest.fixture
def table(tmp_path):
    def make(content, name="f.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(tmp_path / name, **{"label": "y", **options})

    return make


def contents(table):
    batch = table.read()
    return batch.X.to_pydict(), batch.labels and batch.labels.to_pylist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv", CLEAN),
        ("f.CSV", CLEAN.rstrip()),
        ("f.csv", TABS),
        ("f.tsv", TABS),
        ("f.tsv", TABS.replace("first one", '"first one"').replace("note", '"note"')),
        ("f.csv", CLEAN.replace(",", ";").replace(".", ",")),
        ("f.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("f.csv", CLEAN.replace("\n", "\r")),
        ("f.csv", "Sales, by shop\n\n,,,\n" + CLEAN),
        ("f.csv", "\r\nSales\r\n\r\n" + CLEAN.replace("\n", "\r\n")),
        ("f.csv", "sep=;\n" + CLEAN.replace(",", ";")),
        ("f.csv", CLEAN.replace("\n", "\n\n,,,\n \n")),
        ("f.csv", CLEAN.replace("\n", ",\n").replace("y,id", "y , id")),
        ("f.csv.gz", gzip.compress(CLEAN.encode())),
        ("f.csv.bz2", bz2.compress(CLEAN[:30].encode()) + bz2.compress(CLEAN[30:].encode())),
        ("f.tsv.xz", lzma.compress(TABS.encode())),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_as_the_clean_file(table, name, content):
    assert contents(table(content, name)) == (COLUMNS, ["a", "b", "a"])


def test_one_row_stays_one_row(table):
    quoted = 'y,t\na,"x, ""y""\nz"\nb,5" disk\0!\n'
    expected = {"t": ['x, "y"\nz', '5" disk\0!']}, ["a", "b"]
    assert contents(table(quoted)) == expected
    assert contents(table(quoted.replace(",", "\t").replace("x\t", "x,"), "f.tsv")) == expected
    lone = table('y\tt\na\t"open\nb\tmiddle\nc\tclose"\n', "f.tsv")
    assert contents(lone) == ({"t": ['"open', "middle", 'close"']}, ["a", "b", "c"])


@pytest.mark.parametrize("odd", ["", " \n", 'b,"x\ny"\n'])
def test_rows_across_blocks(table, monkeypatch, odd):
    monkeypatch.setattr(sources, "BLOCK", 50_000)
    texts = [f"é {i}" for i in range(40_000)]
    lines = [f'a,"{text}"\r\n' + ",\n" * (i % 999 == 0) for i, text in enumerate(texts)]
    file = table("y,t\n" + "".join(lines[:30_000]) + odd + "".join(lines[30_000:]).strip())
    texts[30_000:30_000] = ["x\ny"] * ("x" in odd)
    assert contents(file)[0] == {"t": texts}
    assert len(list(file)) > 5


def test_each_row_gets_a_prediction(table):
    assert contents(table("t\na\n\nb", unlabelled=True))[0] == {"t": ["a", "", "b"]}
    assert contents(table("s,t\n1,a\n,\n", unlabelled=True))[0] == {"s": ["1", ""], "t": ["a", ""]}
    assert contents(table('t\n"a\nb"\nc\td', unlabelled=True))[0] == {"t": ["a\nb", "c\td"]}
    lines = table("__label__x a\n\nb", format="fasttext", unlabelled=True, label="label")
    assert contents(lines)[0] == {"text": ["a", "", "b"]}
    some = table("Title\n" + CLEAN, label=None, unlabelled=True, columns=["note", "id"])
    assert contents(some) == ({"note": COLUMNS["note"], "id": COLUMNS["id"]}, None)


def test_no_header_encodings_and_standard_input(table, monkeypatch):
    body = CLEAN.split("\n", 1)[1]
    assert contents(table(body, header=False, label="1"))[0]["2"] == COLUMNS["id"]
    assert contents(table(body, header=["y", *COLUMNS]))[0] == COLUMNS
    assert contents(table("a,1,p;q\n", header=["y", "n", "t"])) == (
        {"n": ["1"], "t": ["p;q"]},
        ["a"],
    )
    for encoding in "utf-16", "cp1252":
        file = table("Title\ny,t\né,ü\n".encode(encoding), encoding=encoding)
        assert contents(file) == ({"t": ["ü"]}, ["é"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    piped = Table("-", "csv", label="y")
    assert contents(piped) == contents(piped) == (COLUMNS, ["a", "b", "a"])


@pytest.mark.parametrize(
    ("name", "content", "cells"),
    [
        ("f.tsv", "well, yes, no\ta\n", ["well, yes, no"]),
        ("f.tsv", '"open\ta\nshut\tb\n', ['"open', "shut"]),
        ("f.csv", "p|q|r,a\np,b\n", ["p|q|r", "p"]),
        ("f.csv", '"p; q; r",a\np,b\n', ["p; q; r", "p"]),
        ("f.csv", "so, 'no', then;a\nyes;b\n", ["so, 'no', then", "yes"]),
        ("f.csv", '"p; q",a\n"r; s",b\n', ["p; q", "r; s"]),
        ("f.csv", 'p,"a; b"\nq,"c; d"\n', ["p", "q"]),
        ("f.csv", "1,5;a\n2,5;b\n", ["1.5", "2.5"]),
    ],
)
def test_marks_in_the_first_row_are_not_the_delimiter(table, name, content, cells):
    assert contents(table(content, name, header=False, label="2"))[0] == {"1": cells}


def test_only_the_absent_column_is_named_below_a_title(table):
    with pytest.raises(ValueError, match=r"no column 'u'\. Its columns are 'y', 't'"):
        table("Report,\ny,t\na,b\n", columns=["t", "u"])


def test_names_with_marks(table):
    assert contents(table("y\tprice, net, EUR\na\t1\n", "f.tsv"))[0] == {"price, net, EUR": ["1"]}
    assert contents(table('y,"net\nprice"\na,1\nb,2\n'))[0] == {"net\nprice": ["1", "2"]}
    assert contents(table('"net\nprice",y\n1,a\n'))[0] == {"net\nprice": ["1"]}


def test_labels_and_weights(table):
    file = table("y,w,t\n=1+1,2,a\n5.0,0.5,b\ne\u0301,0,c\nN\xa0A,1,d\n", weight="w")
    assert contents(file) == ({"t": [*"abcd"]}, ["=1+1", "5", "é", "N A"])
    assert file.read().weights.tolist() == [2, 0.5, 0, 1]
    file = table("y,t\n1.5,a\n-2e3,b\n")
    assert file.numeric_labels(file.read()).tolist() == [1.5, -2000]
    file = table('y,t\n1,"a\nb"\n\n,\nmany,b\n')
    with pytest.raises(ValueError, match=r"f\.csv, line 6: the label 'many' is not a finite"):
        file.numeric_labels(file.read())


def test_json_lines(table):
    lines = [
        '{"y": "a", "id": "001", "tags": ["p", "q"]}',
        '{"y": ["a", 2], "id": 9007199254740993, "user": {"ok": true}}',
        '{"y": [], "id": null}',
    ]
    assert contents(table("\n\n".join(lines), "f.jsonl")) == (
        {
            "id": ["001", "9007199254740993", None],
            "tags": ["p q", None, None],
            "user.ok": [None, "true", None],
        },
        [["a"], ["a", "2"], []],
    )


def test_fasttext(table, monkeypatch):
    options = {"format": "fasttext", "label": "label"}
    one = "__label__a good film\n\nbad__label__x film __label__b\r\n"
    texts = ["good film", "bad__label__x film"]
    assert contents(table(one, **options)) == ({"text": texts}, ["a", "b"])
    monkeypatch.setattr(sources, "BLOCK", 16)
    several = table(one + "__label__a __label__b both", **options)
    assert contents(several)[1] == [["a"], ["b"], ["a", "b"]]


def test_every_format_gives_the_same_features(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 8000)
    monkeypatch.setattr(sources, "_BATCH_ROWS", 70)
    rows = range(300)
    frame = pd.DataFrame(
        {
            "y": [i % 2 for i in rows],
            "note": [f'row {i % 7}, "said" {i % 11}\nand then {i % 13}' for i in rows],
            "count": [i % 50 if i > 99 else None for i in rows],
            "ok": [i % 3 == 0 for i in rows],
            "at": pd.date_range("2024-01-01", periods=300, freq="h", tz="UTC"),
        },
        index=[7 * i % 300 for i in rows],
    )
    frame.to_csv(tmp_path / "f.csv")
    frame.to_csv(tmp_path / "f.tsv", sep="\t")
    frame.to_parquet(tmp_path / "f.parquet")
    frame.to_json(tmp_path / "f.jsonl", orient="records", lines=True, date_format="iso")
    expected = Featurizer().fit_transform(frame.drop(columns="y"))
    for path in tmp_path.iterdir():
        file = Table(path, label="y")
        assert len(list(file)) > 3
        assert (Featurizer().fit_batches(file).transform(file.read().X) != expected).nnz == 0
        assert contents(file)[1] == ["0", "1"] * 150


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", "", "f.csv has no rows"),
        ("f.csv", "y,t\n", "f.csv has no rows"),
        ("f.csv", "Y,t\na,b\n", "no column 'y'. Its columns are 'Y', 't'"),
        ("f.csv", "y,t,t\na,b,c\n", "f.csv: two columns are named 't'"),
        ("f.csv", 'y,t\na,"b\nc"\n\n,d\n', "f.csv, line 5: the label, in column 'y', is missing"),
        ("f.csv", "y,t\na,b\nc,d,e\n", "f.csv, line 3: 3 fields between ',', where line 1 has 2"),
        ("f.csv", 'y,t\na,b\nc,"d\ne,f\n', "f.csv, line 3: a quote is not closed"),
        ("f.csv", 'y,t\nc,"d\ne,"f" g\nh,i\n', "f.csv, line 2: a quote is not closed"),
        ("f.csv", b"y,t\n" + b"a,b\n" * 99 + b"a,\xe9\n", "f.csv, line 101: the text is not UTF-8"),
        ("f.csv", "y,t\na,1\nb,2\nTotal,3\n", "line 4: the last row, 'Total', seems to sum"),
        ("f.csv", "\ufeffy,t\na,t\n" * 2, "f.csv, line 3: the header is repeated"),
        ("f.csv", "s,t\nn,a\ny,b\nn,c\n", "no column 'y'"),
        ("f.csv", "y,t\n".encode("utf-16"), "f.csv, line 1: the text is not UTF-8"),
        ("f.csv", "y,t\na," + "b" * 17_000_000, "f.csv, line 2: a cell is over 16,777,216"),
        ("f.csv.gz", gzip.compress(CLEAN.encode())[:-9], "f.csv.gz: the file is truncated"),
        ("f.parquet", CLEAN, "f.parquet is damaged, or is not parquet"),
        ("f.jsonl", '{"y": 1}\n\n{"y": 1,}\n', "f.jsonl, line 3: not JSON"),
        ("f.jsonl", '{"y": 1}\n[1]\n', "f.jsonl, line 2: each line must be a JSON object"),
        ("f.jsonl", '{"y": 1}\n\n{"t": 1}\n', "f.jsonl, line 3: the label"),
        ("f.jsonl", '{"y": "\\ud83d\\ude00"}\n{"y": "\\ud83d"}', "f.jsonl, line 2: an escape"),
        ("f.txt", CLEAN, "give its format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_errors_name_the_file_the_line_and_the_cause(table, name, content, message):
    with pytest.raises(ValueError, match=message):
        table(content, name).read()


@pytest.mark.parametrize("weight", ["-1", "", "heavy", "inf"])
def test_bad_weights(table, weight):
    with pytest.raises(ValueError, match="line 3: the weight"):
        table(f"y,w\na,1\nb,{weight}\n", weight="w").read()


def test_an_archive_cut_short_is_refused(table):
    whole = gzip.compress(b"y,t\n" + b"".join(b"a,%d\n" % i for i in range(900_000)), 1)
    with pytest.raises(ValueError, match="truncated"):
        table(whole[:-1000], "f.csv.gz").read()


def test_commands_do_not_wait_for_what_they_may_not_need():
    code = "import sys, hogwild.cli.training; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], timeout=120, text=True).split()
    ours = {"hogwild.data.features", "hogwild.data.svmlight", "hogwild.completion"}
    assert not {*ours, "sklearn.metrics", "sklearn.model_selection"} & set(loaded)
