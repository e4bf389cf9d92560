"""The featurizer, against scikit-learn's encoders and against what the cells plainly say."""

import json
import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hogwild
from hogwild import Featurizer
from hogwild.data.features import cells, vocabulary
from tests.support import ROOT

PINNED = ROOT / "tests/fixtures/features"


def sentences(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 60, n_rows)
    return [" ".join(f"w{word}" for word in rng.zipf(1.3, length) % 5000) for length in lengths]


def shop(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "review": sentences(n_rows, seed),
            "city": rng.choice(["New York", "Zürich", "NA", None], n_rows),
            "price": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(size=n_rows)),
            "user": rng.integers(1000, 1200, n_rows),
            "day": np.datetime64("2024-01-01", "s") + 86400 * rng.integers(90, size=n_rows),
        }
    )
    return frame, ((frame.city == "Zürich") | (frame.price > 2)).to_numpy()


def named(featurizer, X):
    """Each row as a dictionary from names to values."""
    matrix, names = featurizer.transform(X), featurizer.get_feature_names_out()
    return [dict(zip(names[row.indices], row.data.tolist(), strict=True)) for row in matrix]


def tokens(text):
    return set(Featurizer(ngrams=1, min_count=1).fit([text]).get_feature_names_out())


def assert_same(X, Y):
    assert X.shape == Y.shape
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(X, part), getattr(Y, part))


@pytest.mark.parametrize("ngrams", [1, 2, 3])
def test_text_is_scikit_learns_tf_idf(ngrams):
    train, test = [*sentences(), "w1 " * 500], sentences(200, seed=1)
    ours = Featurizer(ngrams=ngrams)
    theirs = TfidfVectorizer(ngram_range=(1, ngrams), min_df=2, sublinear_tf=True)
    X, expected = ours.fit_transform(train), theirs.fit_transform(train)
    order = [theirs.vocabulary_[name] for name in ours.get_feature_names_out()]
    assert sorted(order) == list(range(expected.shape[1]))
    assert abs(X - expected[:, order]).max() < 1e-6
    assert abs(ours.transform(test) - theirs.transform(test)[:, order]).max() < 1e-6
    assert (np.diff(X.getnnz(axis=0)) <= 0).all()
    assert_same(X, ours.transform(train))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I a 1, x_y!", "i a 1 x_y"),
        ("हिन्दी भाषा। తెలుగు భాష", "हिन्दी भाषा తెలుగు భాష"),
        ("東京。がタ", "東 京 東京 が タ がタ"),
        ("กินดี", "กิ น ดี กิน นดี"),
        ("한국어 공부", "한국어 공부"),
        ("a\u00a0b\u2009c\u200bd\0e’f≠g", "a b c d e f g"),
        ("ÉCOLE Straße ΟΔΟΣ ＡＢ ﬁn hy\u00adphen", "école strasse οδοσ ab fin hyphen"),
        ("ok 👍 \U0001fae8 \U00030000", "ok 👍 \U0001fae8 \U00030000"),
    ],
)
def test_words(text, expected):
    assert tokens(text) == set(expected.split())


def test_words_are_the_same_however_they_were_typed():
    text = "Việt Ångström 한국어 がぎ ΐ ǅ"
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD", "NFKC", "NFKD")]
    forms += [text.upper(), text.replace("ệ", "e\u0302\u0323")]
    X = Featurizer(n_features=1 << 30).transform(forms)
    assert len({tuple(row.indices) for row in X}) == 1


def test_every_character_fits_the_room_made_for_it():
    characters = [chr(code) for code in range(0x32000) if not 0xD800 <= code < 0xE000]
    texts = [f"a{character}a{character}" for character in characters]
    X = Featurizer(n_features=1 << 30, ngrams=2).transform(texts)
    assert (X.getnnz(axis=1) <= [2 * len(text.encode()) for text in texts]).all()
    assert X.getnnz(axis=1).min() > 0


def test_a_no_break_space_in_a_category_is_a_space():
    X = Featurizer(categorical="city").fit_transform({"city": ["São Paulo", "São\xa0Paulo"]})
    assert X.toarray().tolist() == [[1], [1]]


def test_pinned_columns():
    """Stored models depend on this. The files are never written again."""
    pinned = json.loads((PINNED / "columns.json").read_text("utf-8"))
    rows, crosses = pinned["rows"], pinned["crosses"]
    learnt = Featurizer(min_count=1, crosses=crosses).fit(rows)
    assert learnt.get_feature_names_out().tolist() == pinned["names"]
    assert learnt.vocabulary_.keys.tolist() == pinned["keys"]
    hashed = Featurizer(n_features=1_000_003, crosses=crosses).fit_transform(rows)
    assert hashed.indices.tolist() == pinned["hashed_columns"]
    np.testing.assert_allclose(hashed.data, pinned["hashed_values"], 1e-6)
    model = hogwild.load_model(PINNED / "pipeline.model")
    np.testing.assert_allclose(model.decision_function(rows), pinned["margins"], 1e-5)


def test_threads_chunks_and_batches_change_nothing(monkeypatch):
    frame, _ = shop(6000)
    alone = Featurizer(n_jobs=1, crosses=[("city", "review")])
    expected = alone.fit_transform(frame)
    monkeypatch.setattr(vocabulary, "CHUNK", 50_000)
    monkeypatch.setattr("hogwild.data.features.featurizer.available_threads", lambda _: 2)
    assert_same(clone(alone).fit_transform(frame), expected)
    batches = [frame[start : start + 700] for start in range(0, len(frame), 700)]
    streamed = clone(alone).fit_batches(batches)
    assert_same(streamed.transform(frame), expected)
    assert (streamed.get_feature_names_out() == alone.get_feature_names_out()).all()
    with pytest.raises(TypeError, match="twice"):
        alone.fit_batches(iter(batches))


def test_a_sorted_stream_is_binned_as_a_whole():
    batches = [{"x": np.arange(start, start + 10_000) + 0.5} for start in range(0, 60_000, 10_000)]
    featurizer = Featurizer().fit_batches(batches)
    whole = {"x": np.arange(60_000) + 0.5}
    assert_same(featurizer.transform(whole), Featurizer().fit_transform(whole))
    np.testing.assert_allclose(featurizer.vocabulary_.counts[1:], 60_000 / 32, 0.15)


def test_rare_keys_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(vocabulary, "CHUNK", 1000)
    monkeypatch.setattr(vocabulary, "MAX_RARE", 1000)
    sizes, count = [], vocabulary._count
    monkeypatch.setattr(
        vocabulary, "_count", lambda old, *rest: sizes.append(len(old.keys)) or count(old, *rest)
    )
    table = {"id": [f"u{i}" for i in range(30_000)], "kind": ["a", "b", "b"] * 10_000}
    featurizer = Featurizer().fit(table)
    assert featurizer.get_feature_names_out().tolist() == ["kind=b", "kind=a"]
    assert featurizer.vocabulary_.counts.tolist() == [20_000, 10_000]
    assert max(sizes) < 1100


def test_roles():
    frame, _ = shop()
    frame = frame.assign(code=pd.Categorical(frame.user), flag=frame.user > 1100, zip="01234")
    frame = frame.assign(digits=frame.price.astype(str).fillna("NA"), iso="2024-01-02T03:04:05Z")
    assert Featurizer().fit(frame).roles_ == {
        **{"review": "text", "city": "categorical", "price": "numeric", "user": "integer"},
        **{"day": "time", "code": "categorical", "flag": "categorical", "zip": "categorical"},
        **{"digits": "numeric", "iso": "time"},
    }
    given = Featurizer(text="city", categorical=["price"], numeric=["user"], ignore=["review"])
    assert [*given.fit(frame).roles_.values()][:4] == ["ignored", "text", "categorical", "numeric"]
    with pytest.warns(UserWarning, match="dates such as '01/02/2024'"):
        assert Featurizer().fit({"d": ["01/02/2024"] * 2}).roles_ == {"d": "categorical"}


@pytest.mark.parametrize("n_features", [None, 1 << 20])
def test_any_container_gives_the_same_matrix(n_features):
    frame, _ = shop(300)
    featurizer = Featurizer(n_features=n_features)
    expected = featurizer.fit_transform(frame)
    arrow = pa.table(frame)
    for other in arrow, pl.DataFrame(arrow), arrow.to_pydict(), arrow.to_pylist():
        assert_same(clone(featurizer).fit_transform(other), expected)
    for other in (
        frame[frame.columns[::-1]].assign(extra=1),
        frame.astype({"user": float, "city": "category", "day": "datetime64[ns]"}),
        frame.astype({"user": "Int32", "city": object, "price": "Float64"}),
        frame.astype(str),
        pl.DataFrame(arrow).cast({"city": pl.Categorical}),
    ):
        assert_same(featurizer.transform(other), expected)
    assert_same(featurizer.transform(arrow.to_pylist()[7]), expected[7])
    assert featurizer.transform(frame[:0]).shape == (0, expected.shape[1])


def test_categories():
    values = ["NA", None, "001", "1", str(2**53), str(2**53 + 1), "a|b: c", "1.5", "1.50", "a", "A"]
    X = Featurizer(min_count=1).fit_transform({"left": values, "right": values})
    assert X.shape[1] == X.nnz == 2 * len(values)
    for ids in [2**53, 2**53 + 1], [2**70, 2**70 + 1], ["001", 1]:
        assert Featurizer(min_count=1).fit({"id": ids}).roles_ == {"id": "categorical"}
        assert Featurizer(min_count=1).fit_transform({"id": ids}).shape[1] == 2
        first, second = Featurizer(n_features=1 << 30).fit_transform({"id": ids})
        assert set(first.indices) != set(second.indices)

    featurizer = Featurizer(categorical="x", min_count=1).fit({"x": [5, None, 10**15, -3]})
    expected = [{"x=5": 1}, {"x=": 1}, {f"x={10**15}": 1}, {"x=-3": 1}, {}]
    assert named(featurizer, {"x": [5.0, np.nan, 1e15, -3.0, 5.5]}) == expected
    assert named(featurizer, {"x": ["5.0", "", f" {10**15} ", "-3.00", "05"]}) == expected
    featurizer.fit({"x": ["true", "é"]})
    assert named(featurizer, {"x": ["True", "e\u0301"]}) == [{"x=true": 1}, {"x=é": 1}]
    assert named(featurizer, {"x": [True]}) == [{"x=true": 1}]


def test_numbers():
    featurizer = Featurizer(min_count=1).fit({"x": [0, 2, 4, None, 1]})
    assert named(featurizer, {"x": ["3", "NA", "", "-1"]}) == [
        {"x": 1, "x in [2, 4)": 1},
        {"x is missing": 1},
        {"x is missing": 1},
        {"x": -3, "x in [-inf, 1)": 1},
    ]
    assert abs(featurizer.transform({"x": [1e300, -np.inf]})).max() < 1000
    x = np.random.default_rng(0).normal(1e9, 5, (2000, 1))
    model = make_pipeline(Featurizer(), Ridge(1e-3)).fit(x, 3 * (x[:, 0] - 1e9))
    assert model.predict([[1e9 + 30]]) == pytest.approx(90, rel=0.01)


def test_columns_at_prediction():
    frame = pd.DataFrame({"a": ["x", "x"], "gone": [1, 2], "empty": [np.nan, np.nan]})
    featurizer = Featurizer(ignore="gone").fit(frame)
    assert named(featurizer, {"empty": ["new", None], "a": ["x", "y"]}) == [
        {"a=x": 1},
        {"empty=": 1},
    ]
    with pytest.raises(ValueError, match="lacks 'a'"):
        featurizer.transform(frame[["empty"]])
    with pytest.raises(ValueError, match=r"row 2, counted from 0: column 'x' .* holds 'two'"):
        Featurizer().fit({"x": [1.5, 1.5]}).transform({"x": ["1", "NA", "two", "3"]})
    texts = Featurizer(min_count=1).fit(["a b"]).transform(["", None, "a", np.nan, "?"])
    assert texts.getnnz(axis=1).tolist() == [0, 0, 1, 0, 0]


def test_crosses():
    table = {"a": ["x", "y"], "n": [1, 2], "t": ["p", "q"]}
    crosses = [("n", "a"), ("a", "n"), ("t", "a")]
    featurizer = Featurizer(text="t", crosses=crosses, min_count=1).fit(table)
    assert [name for name in named(featurizer, table)[1] if "×" in name] == [
        "a=y × n in [2, inf)",
        "a=y × t:q",
    ]


def test_hashing_needs_no_fit_and_sums_collisions():
    frame, y = shop(500)
    wide = Featurizer(n_features=1 << 30).transform(frame)
    assert_same(wide, Featurizer(n_features=1 << 30).fit_transform(frame))
    assert_same(wide[3:5], Featurizer(n_features=1 << 30).transform(frame[3:5]))
    narrow = Featurizer(n_features=16).transform(frame)
    folded = np.zeros(narrow.shape)
    np.add.at(folded, (wide.tocoo().row, wide.indices >> 26), wide.data)
    np.testing.assert_allclose(narrow.toarray(), folded, atol=1e-5)
    assert narrow.getnnz(axis=1).max() <= 16
    pipeline = make_pipeline(Featurizer(n_features=1 << 12), Ridge()).fit(frame, y)
    assert ((pipeline.predict(frame) > 0.5) == y).mean() > 0.95


def test_scikit_learn_conventions():
    frame, y = shop(600)
    featurizer = Featurizer()
    for method in featurizer.transform, featurizer.get_feature_names_out:
        with pytest.raises(NotFittedError):
            method(frame)
    X = featurizer.fit_transform(frame)
    assert_same(pickle.loads(pickle.dumps(featurizer)).transform(frame), X)
    assert featurizer.feature_names_in_.tolist() == frame.columns.tolist()
    assert len(set(featurizer.get_feature_names_out())) == X.shape[1]
    assert not hasattr(featurizer.fit(frame.review), "n_features_in_")
    grid = {"featurizer__ignore": [["city", "price"], ["review"]]}
    search = GridSearchCV(make_pipeline(Featurizer(), Ridge()), grid, cv=2).fit(frame, y)
    assert search.best_params_ == {"featurizer__ignore": ["review"]}
    both = make_column_transformer((Featurizer(), "review"), (Featurizer(), ["city"])).fit(frame)
    assert "featurizer-2__city=NA" in both.get_feature_names_out()
    make_pipeline(Featurizer(), Ridge()).set_output(transform="default")


@pytest.mark.parametrize("n_features", [None, 1 << 16])
def test_pipeline_in_a_model_file(tmp_path, n_features):
    frame, y = shop(500)
    options = {"crosses": [("city", "user")], "n_features": n_features}
    featurizer = Featurizer(categorical=frame.columns[1:2], **options)
    model = make_pipeline(featurizer, hogwild.HogwildClassifier(random_state=0)).fit(frame, y)
    hogwild.save_model(model, tmp_path / "m")
    loaded = hogwild.load_model(tmp_path / "m")
    assert (loaded.decision_function(frame) == model.decision_function(frame)).all()
    assert loaded[0].roles_ == featurizer.roles_
    assert (loaded[0].get_feature_names_out() == featurizer.get_feature_names_out()).all()


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, "one string", "list of strings"),
        ({}, [], "no feature"),
        ({}, ["a", "b"], "min_count=2"),
        ({}, [b"\xff", b"a"], "UTF-8"),
        ({}, [1.5, 2.5], "one column of numbers"),
        ({}, {"x": ["1,5", "2,25"]}, "'x' seems to hold numbers, but '(1,5|2,25)'"),
        ({}, {"x": ["1.5", "2.5", "3.5", "4.5", "about 5"]}, "'about 5'"),
        ({}, {"a": [1], "b": [1, 2]}, "differ in length"),
        ({}, pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns are named 'a'"),
        ({}, np.zeros((1, 10_001)), "limit is 10,000"),
        ({}, ["a" * (cells.MAX_CELL_BYTES + 1)], "limit is 16,777,216"),
        ({"ngrams": 6}, ["a"], "ngrams"),
        ({"text": "b"}, {"a": [1]}, "text names 'b'"),
        ({"text": "a", "ignore": "a"}, {"a": [1]}, "as text and as ignored"),
        ({"ignore": "a"}, {"a": [1]}, "no columns"),
        ({"numeric": "a"}, {"a": ["1", "x"]}, "column 'a'.*'x'"),
        ({"crosses": ["a", "b"]}, {"a": [1], "b": [1]}, "a cross is a list"),
        ({"crosses": [("a", "c")]}, {"a": [1]}, "names 'c'"),
        ({"crosses": [("a", "b")] * 1001}, {"a": [1], "b": [1]}, "limit is 1,000"),
        ({"crosses": [("a", "b")], "text": ["a", "b"]}, {"a": [1], "b": [1]}, "one column of text"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(options, X, message):
    with pytest.raises(ValueError, match=message):
        Featurizer(**options).fit(X)


def test_a_loaded_pipeline_answers_as_the_plain_one(tmp_path):
    texts, y = ["red and round", "long and green", "red"] * 5, [0, 1, 0] * 5
    plain = make_pipeline(Featurizer(), hogwild.HogwildClassifier("log_loss")).fit(texts, y)
    hogwild.save_model(plain, tmp_path / "model")
    loaded = hogwild.load_model(tmp_path / "model")
    for method in "predict", "predict_proba", "decision_function":
        for rows in texts, ["green"], [""]:
            np.testing.assert_allclose(getattr(loaded, method)(rows), getattr(plain, method)(rows))
    with pytest.raises(ValueError, match="0 sample"):
        loaded.predict([])
    loaded[0].fit(["other words"] * 2)
    with pytest.raises(ValueError, match="features"):
        loaded.predict(texts)
    assert not hasattr(loaded.set_params(hogwildclassifier__loss="hinge"), "predict_proba")
