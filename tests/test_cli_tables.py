"""The commands on raw text and tables."""

import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import hogwild
from hogwild.data.tables import sources
from tests.support import ROOT

TRAIN, TEST = (ROOT / f"data/banking.{part}.csv" for part in ("train", "test"))


def sales(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    shop, word = rng.integers(4, size=n_rows), rng.integers(2, size=n_rows)
    price = rng.normal(10, 2, n_rows).round(2)
    score = 2 * (shop == 1) + 2 * word - price + 8.5 + rng.logistic(size=n_rows)
    return pd.DataFrame(
        {
            "sold": np.where(score > 0, "yes", "no"),
            "shop": np.array(["001", "1", "NA", "Zürich"])[shop],
            "price": price,
            "note": [f'it was, "they" said, a {["poor", "fine"][i]} thing' for i in word],
        }
    )


def facts(run, command, *paths):
    return json.loads(run(f"{command} --json", *paths).out)


def test_from_text_to_predictions(run):
    report = facts(run, "train --label intent -o m --alphas 0.0001,0.00001", TRAIN, "--test", TEST)
    test, model = pd.read_csv(TEST), hogwild.load_model("m")
    predicted = model.predict(test[["text"]])
    assert run("predict m", TEST).out.split() == list(predicted)
    assert report["n_classes"] == 30 and report["test"]["accuracy"] > 0.88
    assert report["test"] == pytest.approx(
        {
            "rows": 900,
            "accuracy": metrics.accuracy_score(test.intent, predicted),
            "macro_f1": metrics.f1_score(test.intent, predicted, average="macro"),
            "log_loss": metrics.log_loss(test.intent, model.predict_proba(test)),
        }
    )
    shown = facts(run, "inspect m -k 3")
    assert shown["roles"] == {"text": "text"} and shown["strongest"]["routing"][0][0] == "routing"


def test_every_format_gives_the_model_that_python_does(run, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 8000)
    frame = sales()
    frame.to_csv("f.csv.gz", index=False)
    frame.to_csv("f.tsv", sep="\t", index=False)
    frame.to_csv("f.txt", sep=";", decimal=",", index=False, encoding="cp1252")
    frame.to_csv("bare.csv", index=False, header=False)
    frame.to_parquet("f.parquet")
    frame.to_json("f.jsonl", orient="records", lines=True)
    frame[:200].to_csv("a.csv", index=False)
    frame[200:].iloc[:, ::-1].to_csv("b.csv", index=False)
    X = frame.drop(columns="sold")
    model = hogwild.HogwildClassifier("log_loss", alpha=0.01, tol=1e-9)
    expected = make_pipeline(hogwild.Featurizer(), model).fit(X, frame.sold).predict_proba(X)
    run("convert f.tsv --label sold -o store")
    others = "f.txt --format csv --encoding cp1252", "bare.csv --names sold,shop,price,note"
    for data in "f.csv.gz", "f.tsv", "f.parquet", "f.jsonl", "a.csv b.csv", *others, "store":
        run(f"train {data} -o m --alpha 0.01 --tol 1e-9" + " --label sold" * (data != "store"))
        for new in data, "f.parquet":
            chances = np.loadtxt(run(f"predict m {new} -p").out.splitlines())
            np.testing.assert_allclose(chances, expected, atol=1e-3, err_msg=data)
    assert facts(run, "analyze store") == facts(run, "analyze f.tsv --label sold")
    run("compare f.tsv --label sold --epochs 1 --rounds 1")
    run("convert a.csv --label sold -o other")
    assert "other features" in run("predict m other", status=1).err


def test_weights_and_metrics_of_two_classes(run):
    frame = sales().assign(w=np.arange(600) % 3, sold=lambda f: (f.sold == "yes").astype(int))
    frame.to_csv("f.csv", index=False)
    options = (
        "--label sold --weight w -o m -c 1 --class-weight 1=2 --cross shop,note --ignore price"
    )
    report = facts(run, f"train f.csv --test f.csv {options}")
    model = hogwild.load_model("m")
    assert report["alpha"] == pytest.approx(1 / (frame.w @ (1 + frame.sold)))
    assert model.classes_.tolist() == [0, 1] and model[0].crosses == [["shop", "note"]]
    chances, weights = model.predict_proba(frame)[:, 1], {"sample_weight": frame.w}
    auc = metrics.roc_auc_score(frame.sold, chances, **weights)
    assert report["test"]["auc"] == pytest.approx(auc, abs=1e-3)
    assert report["test"]["log_loss"] == pytest.approx(
        metrics.log_loss(frame.sold, chances, **weights)
    )
    run("convert f.csv --label sold --weight w -o store")
    assert hogwild.open_store("store").weights.tolist() == frame.w.tolist()


def test_truth_values_are_the_same_labels_in_every_format(run):
    frame = sales().assign(sold=lambda f: f.sold == "yes")
    frame.to_csv("f.csv", index=False)
    frame.to_parquet("f.parquet")
    frame.to_json("f.jsonl", orient="records", lines=True)
    for data in "f.csv", "f.parquet", "f.csv f.jsonl":
        report = facts(run, f"train {data} --label sold -o m -c 1 --test f.parquet --test f.csv")
        assert report["n_classes"] == 2 and report["test"]["accuracy"] > 0.75


def test_a_store_of_format_2_still_opens(run):
    """`convert rows.csv --label y --weight w` made it. Once released, never regenerate it."""
    folder = ROOT / "tests/fixtures/v2"
    frame, store = pd.read_csv(folder / "rows.csv"), hogwild.open_store(folder / "rows.store")
    assert (store.y.tolist(), store.weights.tolist()) == (frame.y.tolist(), frame.w.tolist())
    stored = facts(run, "train -o m --alpha 0.1 --tol 1e-9", folder / "rows.store")
    fresh = facts(
        run, "train -o n --alpha 0.1 --tol 1e-9 --label y --weight w", folder / "rows.csv"
    )
    assert stored["objective"] == pytest.approx(fresh["objective"])
    chances = [hogwild.load_model(name).predict_proba(frame) for name in "mn"]
    np.testing.assert_allclose(*chances, atol=1e-3)


def test_new_rows_need_no_labels(run):
    frame = sales()
    frame.to_csv("f.csv", index=False, header=False)
    run("train f.csv --no-header --label 1 -o m --alpha 0.01")
    whole = run("predict m f.csv")
    frame.drop(columns="sold").to_csv("absent", index=False, header=False)
    frame.assign(sold=[*frame.sold[:2], *[""] * 598]).to_csv("gaps", index=False, header=False)
    absent, gaps = run("predict m absent"), run("predict m gaps --json")
    assert whole.out == absent.out == gaps.out and "accuracy" not in absent.err
    assert json.loads(gaps.err)["accuracy"] == np.mean(gaps.out.split()[:2] == frame.sold[:2])


def test_regression_and_going_on(run):
    frame = sales()
    frame.to_csv("f.csv", index=False)
    report = facts(run, "train f.csv --label price --loss squared_error -o m --test f.csv")
    predicted = np.loadtxt(run("predict m f.csv").out.splitlines())
    assert report["test"]["r2"] == pytest.approx(metrics.r2_score(frame.price, predicted))
    assert report["test"]["r2"] > 0.2
    sales(50, seed=1).to_csv("more.csv", index=False)
    again = facts(run, "train more.csv --init m -o m")
    assert (again["features"], again["alpha"]) == (report["features"], report["alpha"])


def test_lists_of_labels(run):
    rows = [(["a", "b"], "red blue"), (["a"], "red"), (["b"], "blue")] * 5
    Path("f.txt").write_text(
        "".join(f"{' '.join(f'__label__{y}' for y in ys)} {text}\n" for ys, text in rows)
    )
    Path("f.jsonl").write_text("\n".join(json.dumps({"y": ys, "text": text}) for ys, text in rows))
    Path("f.csv").write_text("y;text\n" + "".join(f"{', '.join(ys)};{t}\n" for ys, t in rows))
    run("convert f.txt --format fasttext -o store")
    tables = "f.jsonl --label y", "f.csv --label y --multilabel", "f.txt --format fasttext"
    for data in *(f"{table} --text text" for table in tables), "store":
        run(f"train {data} -o m")
        out, err = run(f"predict m {data.split()[0]}")
        assert out.split()[:3] == ["a,b", "a", "b"] and "micro_f1   1\n" in err
    Path("plain").write_bytes(gzip.compress(b"blue\n\nred"))
    assert run("predict m plain").out.split("\n")[::2] == ["b", "a"]


def test_labels_stay_text_and_one_record(run):
    names = ["=1+1", "two\nlines", "a,=2", "-1", "\x1b[0m"]
    pd.DataFrame({"y": names * 3, "x": [*"abcde"] * 3}).to_csv("f.csv", index=False)
    run("train f.csv --label y -o m")
    out = run("predict m f.csv").out
    expected = [["'=1+1"], [r"two\nlines"], ["a,=2"], ["-1"], [r"\x1b[0m"]]
    assert list(csv.reader(io.StringIO(out))) == expected * 3
    assert "\x1b" not in run("inspect m").out


@pytest.mark.parametrize("prefix", ["", "00"])
def test_recommendations(run, prefix):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 8)
    items = np.concatenate([rng.permutation(12)[:8] + 100 * (user % 4) for user in range(200)])
    frame = pd.DataFrame({"i": items, "u": [f"{prefix}{user}" for user in users]})
    frame["r"] = 1 + items % 5
    frame.drop(index=frame.index[::8]).to_csv("f.csv", index=False)
    frame[::8].to_csv("test.csv", index=False)
    assert (
        facts(run, "train f.csv --user u --item i -o m --test test.csv")["test"]["recall@10"] > 0.9
    )
    out, err = run(f"recommend m {prefix}5 nobody -k 3")
    rows = list(csv.reader(io.StringIO(out)))
    assert [row[0] for row in rows] == [f"{prefix}5"] * 3 + ["nobody"] * 3 and "nobody" in err
    assert {int(row[1]) for row in rows[:3]} <= set(range(100, 112)) - set(items[41:48])
    report = facts(run, "train f.csv --user u --item i --label r -o m --test test.csv")
    predicted = np.loadtxt(run("predict m test.csv").out.splitlines())
    error = metrics.root_mean_squared_error(frame.r[::8], predicted)
    assert report["test"]["rmse"] == pytest.approx(error) and error < 0.5
    assert facts(run, "inspect m")["users"] == 200


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train f.csv -o m", "--label. f.csv: Its columns are 'y', 'x'"),
        ("train f.csv -o m --label z", "no column 'z'"),
        ("train f.csv -o m --label y --text z", "text names 'z'"),
        ("train f.csv -o m --label y --ngrams 9", "ngrams"),
        ("train f.csv -o m --label y --encoding klingon", "klingon"),
        ("train f.csv -o m --label y --loss huber", "f.csv, line 2: the label 'a'"),
        ("train f.csv -o m --label x", "squared_error"),
        ("train gap.csv -o m --label y", "gap.csv, line 4: the label 'NA'"),
        ("train ids.csv -o m --label y", "like ids or text"),
        ("train svm -o m --label y", "--format"),
        ("train svm -o m --init model --format svmlight", "trained on a table"),
        ("train f.csv -o m --user y", "--item"),
        ("train f.csv -o m --user y --item x --loss huber", "--loss does not apply"),
        ("train gap.csv -o m --user y --item x", "gap.csv, line 3: the id"),
        (
            "train f.csv typo.csv -o m --label y",
            "typo.csv, line 4: column 'x' seems to hold numbers",
        ),
        ("train f.csv typo.csv -o m --label y --numeric x", "typo.csv, line 4: column 'x' has"),
        ("convert typo.csv -o m --label y --numeric x", "typo.csv, line 4: column 'x' has"),
        (
            "predict model typo.csv",
            "typo.csv, line 4: column 'x' has the role 'numeric', but holds",
        ),
        ("predict model other.csv", "no column 'x'"),
        ("predict model svm --format svmlight", "trained on a table"),
        ("recommend model 1", "no recommender"),
    ],
)
def test_a_mistake_is_named(run, command, cause):
    for name, text in {
        "f.csv": "y,x\na,1.5\nb,2\na,1.5\nb,2\n",
        "typo.csv": "y,x\na,1.5\n\nb, 2.5 kg\na,3.5\n",
        "other.csv": "y,z\na,1\n",
        "gap.csv": "y,x\n0,a\n1,\nNA,a\n",
        "ids.csv": "y,x\n" + "".join(f"id{i},a\n" for i in range(99)),
        "svm": "1 1:1\n2 2:1\n",
    }.items():
        Path(name).write_text(text)
    run("train f.csv --label y -o model")
    err = run(command, status=(1, 2)).err
    assert cause in err and err.count("\n") == 1 and not Path("m").exists()


@pytest.mark.parametrize("prefix", ["", "id"])
def test_a_ranking_test_counts_each_stranger_and_no_pair_of_weight_0(run, prefix):
    def write(name, rows):
        lines = [f"{prefix}{user},{prefix}{item},{plays}\n" for user, item, plays in rows]
        Path(name).write_text("who,what,plays\n" + "".join(lines))

    write("a.csv", [(1, 1, 1), (2, 1, 1), (2, 2, 1)])
    write("b.csv", [(7, 1, 1), (7, 8, 1), (7, 9, 1), (8, 9, 1), (8, 1, 0)])
    report = facts(run, "train a.csv --user who --item what --weight plays -o m --test b.csv")
    ndcg = 1 / (1 + 1 / np.log2(3))
    assert report["test"] == pytest.approx({"rows": 4, "ndcg@2": ndcg / 2, "recall@2": 1 / 6})
