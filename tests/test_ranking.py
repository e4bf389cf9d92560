"""`MatrixCompletion` on pairs with no ratings, and what it recommends."""

import copy
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics.pairwise import cosine_similarity

import hogwild
from benchmarks import generators
from benchmarks.ranking import Split
from hogwild.completion.ranking import RankingTrainer
from hogwild.completion.trainer import Settings
from hogwild.engine.order import in_sequence
from hogwild.engine.planner import Resources
from hogwild.kernels import lanes

SPLIT = Split(generators.choices(30_000, 1500, 1000, n_topics=10))
PAIRS = SPLIT.pairs


def fit(X=PAIRS, y=None, sample_weight=None, **options):
    options = {"rank": 14, "random_state": 0, "n_jobs": 1, **options}
    return hogwild.MatrixCompletion(**options).fit(X, y, sample_weight)


def items_of(user):
    return PAIRS[PAIRS[:, 0] == user, 1]


@pytest.fixture(scope="module")
def model():
    return fit()


def test_as_good_as_the_best_truncated_svd(model):
    dense = SPLIT.train.toarray()
    directions, found = np.linalg.eigh(dense.T @ dense)[1], []
    for rank in 5, 10, 15, 20:
        scores = dense @ directions[:, -rank:] @ directions[:, -rank:].T - 1e9 * dense
        found.append(SPLIT.ndcg(np.argsort(-scores[SPLIT.users])[:, :10]))
    assert SPLIT.of(model) > 0.95 * max(found) > 1.5 * SPLIT.of_popularity()
    assert model.n_iter_ < 60 and model.history_[-2].held_out < model.history_[0].held_out


def test_equal_ratings_mean_no_ratings(model):
    for other in fit(y=np.full(len(PAIRS), 5)), fit(SPLIT.train):
        np.testing.assert_array_equal(other.item_factors_, model.item_factors_)


def test_a_step_follows_the_gradient_of_its_slate():
    rng = np.random.default_rng(0)
    run = RankingTrainer(
        sparse.csr_array(SPLIT.train), Settings(14, 5, 0, Resources("serial"), rng)
    )
    rows = lanes.unpack(run.engine.weights, 16)
    rows[:, :14] *= 10
    before, rule = rows.astype(float), run.rule(np.tile(np.float32([0.5, 0]), (len(rows), 1)))
    run.engine.run(rule, in_sequence(1), 1)

    *slate, user = np.flatnonzero((rows != before).any(axis=1))
    lower, sizes = rule.slates.tiers.T[:2]
    assert (lower <= slate).all() and (slate < lower + sizes).all()
    chances = softmax(before[slate] @ before[user] + np.log(sizes))
    errors = (slate == rule.slates.items[0]) - chances
    changes = (rows - before)[:, :14]
    np.testing.assert_allclose(changes[user], errors @ before[slate, :14] / 2, atol=1e-5)
    np.testing.assert_allclose(changes[slate], np.outer(errors, before[user, :14]) / 2, atol=1e-5)


def test_no_lucky_reading_can_end_a_fit():
    """Few pairs are held out, and most go to a few items, so their true ranks are noisy."""
    split = Split(generators.choices(8000, 500, 1000, n_topics=3))
    for seed in range(4):
        model = fit(split.pairs, random_state=seed)
        errors = np.array([check.held_out for check in model.history_[:-1]])
        assert np.diff(errors[5:]).max() < 0.03 * np.ptp(errors)


def test_weights_and_repeats_say_which_taste_matters():
    """Each user has five items from each of two genres, and plays one genre's far more."""
    rng, users = np.random.default_rng(0), np.arange(500)
    genres = np.array([rng.choice(6, 2, replace=False) for _ in users])
    items = 30 * genres[..., None] + rng.random((500, 2, 30)).argsort()[..., :5]
    pairs, plays = np.c_[users.repeat(10), items.ravel()], np.tile(np.repeat([20, 1], 5), 500)

    def share_of_favourite(model, ids=users):
        return (model.recommend(ids, 5)[0] // 30 == genres[: len(ids), :1]).mean()

    for model in fit(pairs, sample_weight=plays * 1e12), fit(pairs.repeat(plays, axis=0)):
        assert share_of_favourite(model) > 0.95
    plain = fit(pairs)
    assert 0.4 < share_of_favourite(plain) < 0.6
    for user in range(50):
        plain.fold_in(-1 - user, items[user].ravel(), sample_weight=plays[:10])
    assert share_of_favourite(plain, -1 - users[:50]) > 0.95


def test_pairs_of_weight_0_teach_nothing():
    rng = np.random.default_rng(0)
    skipped = np.c_[np.arange(1500).repeat(4), rng.integers(1000, 1008, size=6000)]
    model = fit(np.r_[PAIRS, skipped], sample_weight=np.repeat([1, 0], [len(PAIRS), 6000]))
    assert model.recommend([*SPLIT.users, -1])[0].max() < 1000
    assert fit(sample_weight=np.arange(len(PAIRS)) == 5).history_[0].held_out > 0


def test_recommend_equals_brute_force(model):
    candidates = np.array([*model.items_[::7], -3, model.items_[7]])
    for among in None, candidates:
        items, scores = model.recommend([3, 700], 5, candidates=among)
        for user, found, values in zip([3, 700], items, scores, strict=True):
            allowed = np.setdiff1d(model.items_ if among is None else among[:-2], items_of(user))
            truth = model.predict([(user, item) for item in allowed])
            np.testing.assert_array_equal(found, allowed[np.argsort(-truth)[:5]])
            np.testing.assert_allclose(values, -np.sort(-truth)[:5], rtol=1e-5)
    assert model.recommend([3], candidates=[-3])[0].shape == (1, 0)
    assert np.isfinite(model.recommend(3, candidates=items_of(3), exclude_seen=False)[1]).all()


def test_an_unknown_user_gets_the_popular_items(model):
    counts = np.bincount(PAIRS[:, 1])
    np.testing.assert_array_equal(counts[model.recommend(-1)[0]], np.sort(counts)[::-1][:10])


def test_similar_items(model):
    cosines = cosine_similarity(model.item_factors_) - 9 * np.eye(len(model.items_))
    items, scores = model.similar_items(model.items_[:20], 3)
    np.testing.assert_array_equal(items, model.items_[np.argsort(-cosines[:20])[:, :3]])
    np.testing.assert_allclose(scores, -np.sort(-cosines[:20])[:, :3], rtol=1e-5)
    assert model.similar_items(model.items_[0], candidates=items[0, 1:])[0][0] == items[0, 1]
    with pytest.raises(ValueError, match="does not know the item -3"):
        model.similar_items(-3)


def test_a_model_of_ratings_recommends_what_is_chosen_and_liked(model, tmp_path):
    stars = np.where(PAIRS[:, 1] % 2, 5, 1) + np.random.default_rng(0).normal(size=len(PAIRS))
    rated = fit(y=stars)
    hogwild.save_model(rated, tmp_path / "model")
    lists = rated.recommend(SPLIT.users)[0]
    assert (lists % 2).mean() > 0.7 and SPLIT.ndcg(lists) > 1.5 * SPLIT.of_popularity()
    loaded = hogwild.load_model(tmp_path / "model").set_params(random_state=1, alpha=50)
    np.testing.assert_array_equal(loaded.recommend(SPLIT.users)[0], lists)


@pytest.mark.parametrize("has_ratings", [False, True])
def test_fold_in_is_about_as_good_as_training(has_ratings, tmp_path):
    def stars(n):
        return np.random.default_rng(0).integers(1, 6, n) if has_ratings else None

    trained = fit(y=stars(len(PAIRS)))
    expected, folded = SPLIT.of(trained), copy.deepcopy(trained)
    few = copy.copy(SPLIT)
    few.users = SPLIT.users[:300]
    for user in few.users:
        folded.fold_in(-1 - user, items_of(user), stars(len(items_of(user))))
    lists = folded.recommend(-1 - few.users)[0]
    assert few.ndcg(lists) > 0.93 * few.of(trained) and SPLIT.of(folded) == expected
    assert not SPLIT.train[few.users.repeat(10), lists.ravel()].any()
    hogwild.save_model(folded, tmp_path / "model")
    loaded = hogwild.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.recommend(-1 - few.users)[0], lists)


def test_fold_in_replaces_what_a_user_has_seen(model):
    model = copy.deepcopy(model).fold_in(3, items_of(4))
    items, scores = model.recommend(3, 10**6)
    assert set(items[np.isinf(scores)]) == set(items_of(4))
    assert np.isfinite(model.fold_in(3, []).recommend(3, 10**6)[1]).all()


def test_fold_in_copies_nothing_of_the_model():
    pairs = np.column_stack([np.arange(200_000), np.arange(200_000) % 50])
    model = fit(pairs, np.arange(200_000) % 3, max_iter=1, tol=None)
    model.recommend(0)
    model.fold_in(-1, [1], [2])
    tracemalloc.start()
    model.fold_in(-2, [1, 2], [2, 0]).fold_in(7, [1], [2]).recommend([-2, 7])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize("mode", ["hogwild", "locked"])
def test_threads(model, mode):
    racing = fit(mode=mode, n_jobs=2)
    assert racing.plan_.n_threads == 2 and SPLIT.of(racing) > 0.93 * SPLIT.of(model)


def test_64_simulated_workers(model):
    crowd = hogwild.simulate(model, PAIRS, n_workers=64)
    assert crowd.plan_.n_threads == 64 and SPLIT.of(crowd) > 0.97 * SPLIT.of(model)


def test_steps_that_blow_up_make_it_back_off(model, monkeypatch):
    monkeypatch.setattr(RankingTrainer, "first_rate", 10.0)
    bold = fit()
    assert bold.plan_.back_offs > 0 and SPLIT.of(bold) > SPLIT.of_popularity()


@pytest.mark.parametrize("pairs", [[(1, 1)], [(1, 1), (2, 1)], [(1, 1), (1, 2), (2, 2)]])
def test_tiny_data(pairs):
    assert fit(pairs).recommend(9, 1)[0] == pairs[-1][1]


def test_bad_input(model):
    for call, cause in [
        (lambda: fit(PAIRS[:2], [1, 2], [1, 1]), "sample_weight is for pairs with no ratings"),
        (lambda: fit(PAIRS[:2], sample_weight=[0, 0]), "every weight is 0"),
        (lambda: fit(PAIRS[:2], sample_weight=[1, -1]), "Negative"),
        (lambda: fit(sparse.csr_array((3, 3))), "no ratings or pairs"),
        (lambda: model.fold_in(1, [1, 2], [1, 5]), "trained with no ratings"),
        (lambda: fit(PAIRS[:2], [1, 2]).fold_in(1, [1]), "needs the user's ratings"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
