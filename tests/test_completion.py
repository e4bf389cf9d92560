import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import hogwild
from benchmarks import generators
from hogwild.completion.ratings import RatingTrainer
from hogwild.completion.trainer import Trainer

PAIRS, STARS = generators.ratings(110_000, 800, 400)
TRAIN, TEST = slice(100_000), slice(100_000, None)


def fit(pairs=PAIRS[TRAIN], ratings=STARS[TRAIN], **options):
    return hogwild.MatrixCompletion(**{"rank": 14, "random_state": 0, **options}).fit(
        pairs, ratings
    )


def rmse(predicted):
    return np.sqrt(np.mean((predicted - STARS[TEST]) ** 2))


@pytest.fixture(scope="module")
def model():
    return fit()


def test_as_good_as_alternating_least_squares(model):
    rng, mean = np.random.default_rng(0), STARS[TRAIN].mean()
    sides = [
        rng.normal(0, 0.1, (800, 15)),
        rng.normal(0, 0.1, (400, 15)),
    ]  # the last column is the bias
    for side in [0, 1] * 8:
        for who in range(len(sides[side])):
            own = PAIRS[TRAIN, side] == who
            others = sides[1 - side][PAIRS[TRAIN][own, 1 - side]]
            design = np.column_stack([others[:, :-1], np.ones(len(others))])
            residuals = STARS[TRAIN][own] - mean - others[:, -1]
            sides[side][who] = np.linalg.solve(
                design.T @ design + 10 * np.eye(15), design.T @ residuals
            )
    users, items = sides[0][PAIRS[TEST, 0]], sides[1][PAIRS[TEST, 1]]
    reference = mean + users[:, -1] + items[:, -1] + (users * items)[:, :-1].sum(axis=1)
    assert rmse(model.predict(PAIRS[TEST])) < 1.015 * rmse(reference.clip(1, 5))
    assert model.n_iter_ < 50 and np.isfinite(model.history_[0].held_out)


@pytest.mark.parametrize(("scale", "shift"), [(0.25, -0.25), (25, -25)])
def test_the_scale_does_not_matter(model, scale, shift):
    other = fit(ratings=STARS[TRAIN] * scale + shift)
    np.testing.assert_allclose(
        (other.predict(PAIRS[TEST]) - shift) / scale, model.predict(PAIRS[TEST]), atol=0.01
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs: pairs * 10**15 - 7,
        lambda pairs: pairs.astype(np.uint64) + np.uint64(2**63),
        lambda pairs: pairs.astype(float),
        lambda pairs: pd.DataFrame(
            {"user": [f"u{user:04}" for user in pairs[:, 0]], "item": pairs[:, 1]}
        ),
        lambda pairs: [(user, f"{item:04}") for user, item in pairs.tolist()],
    ],
)
def test_ids_work_as_given(model, form):
    np.testing.assert_array_equal(
        fit(form(PAIRS[TRAIN])).predict(form(PAIRS[TEST])), model.predict(PAIRS[TEST])
    )


def test_a_sparse_matrix_with_stored_zeros_and_repeats(model):
    matrix = sparse.coo_matrix((STARS[TRAIN] - 1, PAIRS[TRAIN].T))
    np.testing.assert_allclose(
        fit(matrix, None).predict(PAIRS[TEST]) + 1, model.predict(PAIRS[TEST]), atol=0.01
    )
    assert fit(sparse.csr_matrix(([0.0, 4.0], [0, 1], [0, 2])), None).mean_ == 2


def test_unknown_ids(model):
    expected = model.mean_ + np.array([model.item_bias_[5], model.user_bias_[7], 0])
    np.testing.assert_allclose(model.predict([(-1, 5), (7, 10**9), (-1, -1)]), expected)


def test_bad_input(model):
    with pytest.raises(
        ValueError, match="item ids are strings, but the model was trained on integers"
    ):
        model.predict([(1, "1")])
    with pytest.raises(
        ValueError, match="user ids are integers, but the model was trained on strings"
    ):
        fit([("a", 1), ("b", 2)], [1, 2]).predict([(1, 1)])
    for pairs, ratings, cause in [
        ([(1, 1), (None, 2)], [1, 2], "missing"),
        (np.array([[1, np.nan]]), [1], "missing"),
        ([(1, 1)], [np.nan], "NaN"),
        ([(1, 1, 5)], [5], "pairs"),
        ([], [], "no ratings"),
        ([(1, 1), (1, 2)], [1], "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit(pairs, ratings)


def test_recommend_by_rating_equals_brute_force():
    model = fit(recommend_by="rating")
    items, scores = model.recommend([3, 700, -5], 5)
    for user, found, values in zip([3, 700, -5], items, scores, strict=True):
        truth = model.mean_ + model.item_bias_
        if user >= 0:
            truth = truth + model.user_bias_[user] + model.item_factors_ @ model.user_factors_[user]
        truth[PAIRS[TRAIN][PAIRS[TRAIN, 0] == user, 1]] = -np.inf
        np.testing.assert_array_equal(found, np.argsort(-truth)[:5])
        np.testing.assert_allclose(values, truth[found], rtol=1e-5)
    assert np.isinf(model.recommend(3, 10**6)[1][-1])


def test_fold_in_is_about_as_good_as_training(model):
    known = PAIRS[TRAIN, 0] % 10 != 0
    other = fit(PAIRS[TRAIN][known], STARS[TRAIN][known])
    before = other.recommend(11)[0]
    for user in range(0, 800, 10):
        own = PAIRS[TRAIN, 0] == user
        other.fold_in(user, PAIRS[TRAIN][own, 1], STARS[TRAIN][own])
    new = PAIRS[TEST, 0] % 10 == 0
    errors = [np.std(each.predict(PAIRS[TEST][new]) - STARS[TEST][new]) for each in (other, model)]
    assert errors[0] < 1.02 * errors[1]
    assert not set(other.recommend(790, 50)[0]) & set(PAIRS[TRAIN][own, 1])
    np.testing.assert_array_equal(other.recommend(11)[0], before)


@pytest.mark.parametrize("mode", ["hogwild", "atomic", "locked"])
def test_threads(model, mode):
    racing = fit(mode=mode, n_jobs=2)
    assert racing.plan_.n_threads == 2
    assert rmse(racing.predict(PAIRS[TEST])) < 1.02 * rmse(model.predict(PAIRS[TEST]))


def test_64_simulated_workers(model):
    crowd = hogwild.simulate(model, PAIRS[TRAIN], STARS[TRAIN], n_workers=64)
    assert crowd.plan_.n_threads == 64
    assert rmse(crowd.predict(PAIRS[TEST])) < 1.02 * rmse(model.predict(PAIRS[TEST]))


def test_steps_that_blow_up_make_it_back_off(model, monkeypatch):
    monkeypatch.setattr(RatingTrainer, "first_rate", 10.0)
    bold = fit()
    assert bold.plan_.back_offs > model.plan_.back_offs == 0
    assert rmse(bold.predict(PAIRS[TEST])) < 1.05 * rmse(model.predict(PAIRS[TEST]))


@pytest.mark.parametrize(("n_ratings", "n_huge"), [(100_000, 4), (100_000, 500), (300, 5)])
def test_a_few_huge_counts_leave_it_no_worse_than_the_mean(n_ratings, n_huge):
    pairs, counts = PAIRS % (n_ratings // 10), STARS[:n_ratings].copy()
    counts[:: n_ratings // n_huge] = 1e6
    predicted = fit(pairs[:n_ratings], counts).predict(pairs[TEST])
    # The expected error, where any new count is huge by the same chance.
    squared_error = np.mean((predicted - counts.mean()) ** 2) + counts.var()
    assert squared_error < 1.001 * counts.var()


def test_counts_with_a_long_tail_are_still_learned():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=800)[PAIRS[:, 0]] + rng.normal(size=400)[PAIRS[:, 1]]
    counts = rng.poisson(np.exp(logs))
    predicted = fit(ratings=counts[TRAIN]).predict(PAIRS[TEST])
    assert np.std(predicted - counts[TEST]) < 0.5 * counts[TEST].std()


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_ratings(value):
    model = fit(PAIRS[:5000], np.full(5000, value))
    assert model.n_iter_ < 40 and (model.predict(PAIRS[TEST]) == value).all()


def test_columns_are_matched_by_name(model):
    frame = pd.DataFrame(PAIRS, columns=["user", "item"])
    named, test = fit(frame[TRAIN]), frame[TEST]
    for form in test[["item", "user"]], test.assign(day=1)[["day", "item", "user"]], PAIRS[TEST]:
        np.testing.assert_array_equal(named.predict(form), model.predict(PAIRS[TEST]))
    with pytest.raises(ValueError, match=r"\['user', 'item'\], but these are \['film', 'user'\]"):
        named.predict(test.set_axis(["film", "user"], axis=1))


def test_one_long_id_costs_only_its_own_length(model):
    names = np.array(["x" * 100_000, *(f"page/{item}" for item in range(1, 400))], object)
    pairs = np.column_stack([PAIRS[:, 0].astype(object), names[PAIRS[:, 1]]])
    tracemalloc.start()
    long = fit(pairs[TRAIN])
    assert rmse(long.predict(pairs[TEST])) < 1.02 * rmse(model.predict(PAIRS[TEST]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_ctrl_c_keeps_the_best_model_so_far(model, monkeypatch):
    def epoch(self):
        if self.age == 4:
            raise KeyboardInterrupt
        return Trainer.epoch(self)

    monkeypatch.setattr(RatingTrainer, "epoch", epoch)
    stopped = clone(model)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(PAIRS[TRAIN], STARS[TRAIN])
    assert stopped.n_iter_ == 4
    assert rmse(stopped.predict(PAIRS[TEST])) < 1.05 * rmse(model.predict(PAIRS[TEST]))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_predictions_line_up_with_the_stored_ratings(layout):
    model = fit()
    X = sparse.coo_array((np.ones(500), PAIRS[TEST][:500].T)).asformat(layout)
    np.testing.assert_array_equal(
        model.predict(X), model.predict(np.column_stack(X.tocoo().coords))
    )
