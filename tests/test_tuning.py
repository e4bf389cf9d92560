"""The estimators that choose alpha, against searches that scikit-learn runs."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, metrics, model_selection
from sklearn.pipeline import make_pipeline

import hogwild
from hogwild import HogwildClassifierCV, HogwildRegressorCV
from hogwild.linear.tuning import folds, search


def rows(n_rows=400, n_columns=30, seed=0):
    """X, and a noisy linear function of its first five columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.5)
    return sparse.csr_matrix(X), X[:, :5].sum(axis=1) + rng.normal(size=n_rows)


def tuned(loss, **options):
    kind = HogwildRegressorCV if loss in hogwild.linear.losses.REGRESSION else HogwildClassifierCV
    return kind(loss, **{"cv": 3, "random_state": 0, **options})


def split_scores(found):
    results = found.cv_results_
    return np.column_stack([results[f"split{i}_test_score"] for i in range(found.n_splits_)])


@pytest.mark.parametrize("solver", ["auto", "sdca"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_lasso_scores_are_those_of_scikit_learn(solver, fit_intercept):
    X, y = rows()
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    ours = tuned(
        "squared_error", penalty="l1", solver=solver, fit_intercept=fit_intercept, tol=1e-8
    )
    ours.fit(X, y + 1, weights)
    theirs = linear_model.LassoCV(alphas=ours.alphas_, cv=3, fit_intercept=fit_intercept, tol=1e-10)
    theirs.fit(X.toarray(), y + 1, weights)
    np.testing.assert_allclose(-2 * ours.scores_, theirs.mse_path_, rtol=2e-3)
    assert ours.alphas_[-1] < ours.alpha_ == theirs.alpha_ < ours.alphas_[0]
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize(
    "cv",
    [model_selection.GroupKFold(3), model_selection.TimeSeriesSplit(3), 4],
    ids=["groups", "time", "number"],
)
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_splits_and_scores_are_those_of_a_grid_search(cv, scoring):
    X, y = rows()
    y, groups, alphas = np.where(y > 1, "yes", "no"), np.arange(len(y)) % 7, [1.0, 1e-2, 1e-4]
    ours = tuned("log_loss", cv=cv, scoring=scoring, alphas=alphas[::-1], tol=1e-9)
    plain = hogwild.HogwildClassifier("log_loss", tol=1e-9)
    theirs = model_selection.GridSearchCV(
        plain, {"alpha": alphas}, cv=cv, scoring=scoring or "neg_log_loss"
    )
    ours.fit(X, y, groups=groups), theirs.fit(X, y, groups=groups)
    np.testing.assert_allclose(ours.scores_, split_scores(theirs), atol=1e-3)
    assert ours.alpha_ == theirs.best_params_["alpha"]
    np.testing.assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-3)


def test_many_classes_are_scored_by_their_own_probabilities():
    X, y = labelled("many")
    ours = tuned("log_loss", alphas=[1.0], tol=1e-9).fit(X, y)
    theirs = linear_model.LogisticRegression(C=1 / 200, tol=1e-9)  # 200 rows in each split
    expected = model_selection.cross_val_score(theirs, X, y, cv=3, scoring="neg_log_loss")
    np.testing.assert_allclose(ours.scores_[0], expected, atol=1e-4)


def labelled(kind):
    X, y = rows(300, 60)
    return X, {
        "two": y > 0,
        "many": np.digitize(y, [-1, 1]),
        "labels": sparse.csr_matrix(np.column_stack([y > 0, y > 2, y < -1])),
        "numbers": y,
        "counts": np.random.default_rng(0).poisson(np.exp(y / 3)),
        "columns": np.column_stack([y, 1 - y]),
    }[kind]


@pytest.mark.parametrize(
    ("loss", "penalty", "kind"),
    [
        ("hinge", "l2", "two"),
        ("hinge", "l2", "many"),
        ("squared_hinge", "l2", "labels"),
        ("log_loss", "l1", "two"),
        ("log_loss", "elasticnet", "many"),
        ("squared_error", "l2", "columns"),
        ("squared_error", "elasticnet", "columns"),
        ("quantile", "l2", "numbers"),
        ("poisson", "l2", "counts"),
    ],
)
def test_the_walk_finds_what_exact_fits_of_a_wide_grid_do(loss, penalty, kind):
    X, y = labelled(kind)
    walked = tuned(loss, penalty=penalty).fit(X, y)
    alphas = walked.alpha_ * 10.0 ** np.array([2, 1, 0.5, 0, -0.5, -1, -2])
    exact = tuned(loss, penalty=penalty, alphas=alphas, tol=1e-5).fit(X, y).scores_.mean(axis=1)
    assert exact[3] > 1.02 * exact.max()
    assert walked.gap_ <= walked.tol


def test_a_best_alpha_in_the_thousands():
    X, y = rows(150, 100)
    small, large = (tuned("squared_error", penalty="l1").fit(X, unit * y) for unit in (1, 3e4))
    assert large.alpha_ == pytest.approx(3e4 * small.alpha_)
    assert large.alpha_ > 1000


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_a_column_of_ids_does_not_end_the_search_early(loss):
    X, y = rows()
    ids = np.random.default_rng(1).uniform(1e6, 1e7, (len(y), 1))
    X = sparse.hstack([ids, X], format="csr")
    assert tuned(loss).fit(X, y > 0).score(X, y > 0) > 0.8


@pytest.mark.parametrize("loss", ["squared_hinge", "log_loss"])
def test_alphas_differ_where_accuracy_ties(loss):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.random((6000, 300)) < 0.1, dtype=float)
    odds = X @ rng.normal(0, 0.2, 300) - 3.8
    model = tuned(loss).fit(X, rng.logistic(size=6000) < odds)
    assert not model.predict(X).any()
    # Neither a constant, nor overfitted.
    margins = model.decision_function(X)
    assert np.corrcoef(margins, odds)[0, 1] > 0.45
    assert 0.01 < model.alpha_ < 0.2 if loss == "squared_hinge" else 0.001 < model.alpha_ < 0.02


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        ("poisson", "counts"),
        ("squared_error", "numbers"),
        ("log_loss", "two"),
        ("log_loss", "many"),
    ],
)
def test_one_wild_held_out_row_does_not_decide(loss, kind):
    X, y = labelled(kind)
    spoilt, cv = X.toarray(), [(np.arange(150), np.arange(150, 300))]
    spoilt[150 + y[150:].argmin(), 0] = 99_999
    clean, wild = (tuned(loss, cv=cv).fit(X, y) for X in (X, spoilt))
    assert 0.1 < wild.alpha_ / clean.alpha_ < 10


def test_a_splitter_sees_the_users_x_and_y():
    X, y = labelled("counts")
    y = np.minimum(y, 2)

    class Splitter(model_selection.StratifiedKFold):
        def split(self, given, y, groups):
            assert given is X
            return super().split(given, y)

    ours = tuned("squared_error", cv=Splitter(3), alphas=[0.1]).fit(X, y)
    theirs = model_selection.cross_val_score(
        linear_model.Ridge(0.1 * 200), X, y, cv=Splitter(3), scoring="neg_mean_squared_error"
    )
    np.testing.assert_allclose(2 * ours.scores_[0], theirs, rtol=1e-3)


def test_a_wide_lasso_is_scored_with_all_the_columns_that_it_wants(text):
    X, y = text[0][:3000].astype(float), text[1][:3000].astype(float)
    ours = HogwildRegressorCV(penalty="l1", alphas=[3e-3, 3e-4], cv=3, random_state=0).fit(X, y)
    theirs = model_selection.cross_val_score(
        linear_model.Lasso(3e-4), X, y, cv=3, scoring="neg_mean_squared_error"
    )
    assert 2 * ours.scores_[-1].mean() == pytest.approx(theirs.mean(), rel=0.01)


def test_correlated_columns_get_exact_lasso_scores():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60)) + 30 * rng.normal(size=(300, 1))
    y = X[:, :20] @ rng.normal(size=20) + rng.normal(size=300)
    ours = tuned("squared_error", penalty="l1", alphas=[0.3, 0.03]).fit(X, y)
    theirs = [
        model_selection.cross_val_score(
            linear_model.LassoLars(alpha), X, y, cv=3, scoring="neg_mean_squared_error"
        )
        for alpha in ours.alphas_
    ]
    np.testing.assert_allclose(2 * ours.scores_, theirs, rtol=1e-3)


def test_noise_gets_a_nearly_constant_model():
    X, _ = rows(200, 100)
    y = np.random.default_rng(1).normal(size=200)
    assert tuned("squared_error").fit(X, y).predict(X).std() < 0.15


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_svm_is_scored_by_its_best_scaled_log_loss(n_classes):
    X, y = rows()
    y, train, test = np.digitize(y, [0, 1][: n_classes - 1]), np.arange(300), np.arange(300, 400)
    model = tuned("hinge", alphas=[0.1], cv=[(train, test)], tol=1e-8).fit(X, y)
    plain = hogwild.HogwildClassifier(alpha=0.1, tol=1e-8).fit(X[train], y[train])
    margins = plain.decision_function(X[test])
    margins = np.column_stack([0 * margins, margins]) if n_classes == 2 else margins
    odds = [np.exp(factor * margins) for factor in np.geomspace(0.5, 10, 100)]
    least = min(metrics.log_loss(y[test], each / each.sum(axis=1)[:, None]) for each in odds)
    assert -model.scores_.item() == pytest.approx(least, rel=2e-3)


def test_the_walk_makes_few_fits_and_copies_no_rows(monkeypatch):
    X, y = rows(10_000, 300)
    fit, values = folds.Fold.fit, []

    def counted(fold, alpha):
        values.append(fold._problem.matrix.values)
        return fit(fold, alpha)

    monkeypatch.setattr(folds.Fold, "fit", counted)
    tuned("log_loss", cv=5).fit(X, y > 0)
    assert 15 <= len(values) <= 50  # of over 200 on the grid
    assert all(np.shares_memory(each, X.data) for each in values)


@pytest.mark.parametrize("peak", [0, 3, 10, 11, 29])
def test_the_walk_reaches_a_peak_on_either_side(peak):
    def score(place):
        return -1 - abs(place - peak) / 10

    assert search.best(search.climb(score, search.scout(score, 6, 30), 30, 1)) == peak


@pytest.mark.parametrize("scoring", [None, "accuracy", lambda model, X, y: model.score(X, y)])
def test_a_store_gives_what_its_rows_do(tmp_path, scoring):
    X, y = rows()
    hogwild.dump_svmlight(X, y > 0, tmp_path / "rows.svm", zero_based=True)
    store = hogwild.convert(tmp_path / "rows.svm", tmp_path / "rows.store")
    X, y = hogwild.load_svmlight(tmp_path / "rows.svm")
    stored, loaded = (tuned("log_loss", scoring=scoring, tol=1e-7).fit(X, y) for X in (store, X))
    np.testing.assert_allclose(stored.scores_, loaded.scores_, atol=1e-3)
    np.testing.assert_allclose(stored.coef_, loaded.coef_, atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
@pytest.mark.parametrize("solver", ["auto", "sdca"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_split_may_lack_a_class(loss, solver, n_classes):
    X, y = rows(40)
    y = (y > 0) * (n_classes - 2)
    y[0] = 5
    model = tuned(loss, solver=solver, cv=model_selection.KFold(3)).fit(X, y)
    assert np.isfinite(model.scores_).all()
    assert len(model.classes_) == n_classes


def test_rows_with_no_weight_change_nothing():
    X, y = rows()
    splits = [(np.arange(0, 400, 2), np.arange(1, 400, 2)), (np.arange(300), np.arange(300, 400))]
    weights = np.arange(400) < 300
    clean, spoilt = (
        tuned("squared_error", cv=splits).fit(X, np.where(weights, y, other), weights)
        for other in (0, 1e3)
    )
    assert clean.scores_.shape[1] == 1
    np.testing.assert_allclose(clean.scores_, spoilt.scores_)


def test_the_plain_estimator_goes_on_learning():
    X, y = rows()
    model = tuned("log_loss").fit(X, y > 0)
    plain = model.best_estimator_
    assert (type(plain), plain.alpha) == (hogwild.HogwildClassifier, model.alpha_)
    before = model.predict_proba(X)
    np.testing.assert_array_equal(plain.predict_proba(X), before)
    assert (plain.partial_fit(X, y > 0).predict_proba(X) != before).any()
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert not hasattr(model, "partial_fit")


def test_a_pipeline_is_saved_and_loaded(tmp_path):
    texts, y = ["a good film", "a bad film", "good fun", "bad luck"] * 5, [1, 0] * 10
    model = tuned("hinge", cv=model_selection.KFold(2), alphas=np.array([1, 0.01]))
    hogwild.save_model(make_pipeline(hogwild.Featurizer(), model).fit(texts, y), tmp_path / "m")
    loaded = hogwild.load_model(tmp_path / "m")
    assert loaded.predict(["good", "bad"]).tolist() == [1, 0]
    assert (type(loaded[-1]), loaded[-1].alpha_) == (HogwildClassifierCV, model.alpha_)
    np.testing.assert_array_equal(loaded[-1].scores_, model.scores_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": []}, "one positive number"),
        ({"alphas": [1, 0]}, "one positive number"),
        ({"penalty": None}, "penalty"),
        ({"cv": []}, "no split"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": lambda *_: np.nan}, "undefined"),
    ],
)
def test_bad_options_are_named(options, message):
    model = tuned("squared_error", **options)
    with pytest.raises(ValueError, match=message):
        model.fit(*rows())
    assert not hasattr(model, "alpha_")


@pytest.mark.parametrize("seed", range(3))
def test_rough_fits_do_not_hide_a_weak_signal(seed):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((6000, 300)) < 0.1).astype(float)
    y = rng.random(6000) < 1 / (1 + np.exp(3.8 - X @ rng.normal(0, 0.12, 300)))
    cv = model_selection.StratifiedKFold(3, shuffle=True, random_state=0)
    rough = tuned("log_loss", cv=cv, random_state=seed, solver="sdca").fit(X, y)
    exact = tuned("log_loss", cv=cv, alphas=rough.alphas_, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(rough.scores_.mean(axis=1), exact.scores_.mean(axis=1), rtol=1e-3)
