"""Public data sets. HOGWILD_DATA names their folder; docs/development.md lists them."""

import functools
import os

import numpy as np
import pytest

import hogwild
from benchmarks import corpora
from tests.support import estimator, objective

pytestmark = pytest.mark.realdata
load = functools.cache(corpora.svmlight)
OPTIMA = (
    [line.split() for line in corpora.locate("optima.tsv").read_text().splitlines()[1:]]
    if "HOGWILD_DATA" in os.environ
    else []
)


def assert_optimal(row, **options):
    name, loss, penalty, alpha, best = row
    X, y = load(name)
    model = estimator(loss, penalty=penalty, alpha=float(alpha), **options).fit(X, y)
    distance = objective(model, X, y) / float(best) - 1
    assert -1e-6 <= distance <= min(1e-3, model.gap_) + 1e-6


@pytest.mark.parametrize("row", OPTIMA, ids="-".join)
def test_defaults_reach_every_optimum(row):
    assert_optimal(row)


@pytest.mark.parametrize("mode", ["hogwild", "atomic", "locked", "serial"])
def test_every_mode_on_two_threads(mode):
    rows = [row for row in OPTIMA if row[2] == "l2" and float(row[3]) >= 1e-4]
    assert rows
    for row in rows:
        assert_optimal(row, mode=mode, n_jobs=2)


@pytest.mark.parametrize("name", ["a9a", "imdb"])
def test_simulated_crowds(name):
    X, y = corpora.imdb() if name == "imdb" else load(name)
    for loss in "hinge", "squared_hinge", "log_loss", "squared_error":
        target = 1.001 * estimator(loss, tol=1e-5).fit(X, y).objective_
        epochs = {}
        for n_workers in 1, 8, 64:
            watched = estimator(loss, callback=lambda *_: None)
            model = hogwild.simulate(watched, X, y, n_workers=n_workers)
            assert objective(model, X, y) <= target
            epochs[n_workers] = next(c.epoch for c in model.history_ if c.objective <= target)
        assert epochs[8] <= 1.5 * epochs[1]
        assert epochs[64] <= 2.5 * epochs[1]


@pytest.mark.parametrize("name", ["dna.scale", "yeast_train.txt", "news20.bz2"])
def test_many_outputs(name):
    from sklearn.preprocessing import MultiLabelBinarizer

    X, y = load(name, multilabel="yeast" in name)
    y = MultiLabelBinarizer().fit_transform(y) if "yeast" in name else y
    for loss in "squared_hinge", "log_loss":
        model = estimator(loss).fit(X, y)
        assert objective(model, X, y) == pytest.approx(model.objective_)
        assert model.gap_ <= 1e-3


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_elastic_net_on_separable_raw_pixels(loss):
    X, y = load("sample_libsvm_data.txt")
    for seed in range(8):
        model = estimator(loss, penalty="elasticnet", random_state=seed).fit(X, y)
        assert objective(model, X, y) == pytest.approx(model.objective_)
        assert model.gap_ <= 1e-3


def test_duplicates_with_different_labels_take_few_epochs():
    X, y = load("news20.bz2")
    model = estimator("squared_hinge", alpha=1 / len(y), mode="serial", random_state=0).fit(X, y)
    assert model.n_passes_ <= 125


# Surprise's SVD with its defaults, on the same split: `make bench-full` measures it afresh.
@pytest.mark.parametrize(("name", "surprise"), [("filmtrust", 0.8020), ("jester", 4.1315)])
@pytest.mark.parametrize("n_workers", [1, 64])
def test_ratings(name, surprise, n_workers):
    pairs, ratings = corpora.ratings(name)
    held = np.random.default_rng(0).random(len(ratings)) < 0.2
    model = hogwild.simulate(
        hogwild.MatrixCompletion(), pairs[~held], ratings[~held], n_workers=n_workers
    )
    assert np.sqrt(np.mean((model.predict(pairs[held]) - ratings[held]) ** 2)) <= surprise


@pytest.mark.parametrize("name", ["cora", "pubmed"])
@pytest.mark.parametrize("n_workers", [None, 64])
def test_citation_graphs(name, n_workers):
    adjacency, costs, _ = corpora.citations(name)
    assert hogwild.graph_cut(adjacency, costs, n_workers=n_workers).gap <= 0.01


def test_l1_on_a_citation_graph_whose_hubs_cross_the_margin():
    X, y = corpora.papers("pubmed")
    model = estimator("squared_hinge", penalty="l1", C=100, n_jobs=1, max_iter=60).fit(X, y == 0)
    assert model.solver_ == "cd"
    assert model.gap_ <= 1e-3
