"""Step rules as a user writes them."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import hogwild
from benchmarks import generators
from hogwild.engine import step_rule, train


@step_rule
class Count:
    amounts: np.ndarray

    def step(self, term, epoch, x, dx):
        for i in range(len(x)):
            for k in range(x.shape[1]):
                dx[i, k] = self.amounts[term] * (k + 1)
        return 0


@step_rule
class Kaczmarz:
    """Least squares on rows of ones."""

    targets: np.ndarray
    rate: float = 0.5

    def error(self, term, x):
        return x.sum() - self.targets[term]

    def step(self, term, epoch, x, dx):
        error = self.error(term, x)
        dx[:] = -self.rate * error / len(x)
        return error**2


@pytest.fixture(scope="module")
def terms():
    """Skewed, unsorted, with repeats in a term, and with the hot coordinates scattered."""
    rng = np.random.default_rng(0)
    return rng.permutation(500)[generators.zipf(rng, 500, (20_000, 6))]


@pytest.fixture(scope="module")
def targets(terms):
    return np.random.default_rng(1).normal(size=500)[terms].sum(axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "serial"},
        {"mode": "locked", "n_jobs": 2},
        {"mode": "atomic", "n_jobs": 2, "hot_features": 20},
        {"mode": "atomic", "n_workers": 8, "hot_features": 20},
    ],
    ids=str,
)
def test_safe_modes_lose_no_write(terms, options):
    amounts, weights = np.arange(len(terms)) % 3, np.ones((510, 3))
    result = train(Count(amounts), terms, weights, max_iter=2, **options)
    totals = np.bincount(terms.ravel(), amounts.repeat(6), 510)
    np.testing.assert_array_equal(weights, 1 + 2 * np.outer(totals, [1, 2, 3]))
    assert result.plan.n_threads == options.get("n_workers", options.get("n_jobs", 1))


def test_simulated_races_lose_writes(terms):
    options = {"max_iter": 1, "n_workers": 8, "hot_features": 0}
    result = train(Count(np.ones(len(terms), int)), terms, np.zeros((500, 3)), **options)
    assert 0.5 * terms.size < result.weights[:, 0].sum() < 0.95 * terms.size


def test_ragged_and_long_terms():
    X = sparse.csr_matrix(np.tri(300, k=-1))
    result = train(Count(np.ones(300, int)), X, np.zeros((300, 3)), max_iter=1)
    np.testing.assert_array_equal(result.weights[:, 0], np.arange(300)[::-1])


@pytest.mark.parametrize("options", [{"mode": "serial"}, {"n_jobs": 2}, {"n_workers": 64}], ids=str)
def test_reaches_the_known_solution(terms, targets, options):
    result = train(Kaczmarz(targets), terms, np.zeros(500), max_iter=20, random_state=0, **options)
    error = np.mean((result.weights[terms].sum(axis=1) - targets) ** 2)
    assert result.loss == pytest.approx(error, rel=1e-3, abs=1e-20)
    assert error < 1e-4 * targets.var()
    assert not result.plan.back_offs


def test_a_harmful_epoch_is_repeated_with_fewer_workers(terms, targets):
    options = {"n_workers": 64, "mode": "atomic", "hot_features": 0, "max_iter": 2}
    result = train(Kaczmarz(targets), terms, np.zeros(500), **options)
    assert result.plan.back_offs and result.plan.n_threads < 64
    assert result.loss < 0.05 * targets.var()


def test_a_trained_start_keeps_its_workers(terms, targets):
    noisy = targets + np.random.default_rng(2).normal(size=len(targets))
    start = train(Kaczmarz(noisy, 0.02), terms, np.zeros(500), max_iter=30, random_state=0)
    result = train(Kaczmarz(noisy), terms, start.weights, n_workers=8)
    assert result.loss > 1.05 * start.loss  # from the larger steps, whatever the workers
    assert result.plan.n_threads == 8


def test_stopping(terms, targets):
    noisy = Kaczmarz(targets + np.random.default_rng(2).normal(size=len(targets)), 0.05)
    result = train(noisy, terms, np.zeros(500), max_iter=500, tol=0.01, random_state=0)
    assert 3 < result.n_iter < 50
    assert result.loss == min(check.objective for check in result.history)
    assert train(noisy, terms, np.zeros(500), callback=lambda check: check.epoch == 2).n_iter == 2

    def interrupt(check):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(noisy, terms, weights := np.zeros(500), callback=interrupt)
    assert weights.any()


def test_divergence_leaves_the_weights(terms, targets):
    with pytest.raises(ValueError, match=r"Kaczmarz\.step diverged"):
        train(Kaczmarz(targets, 50.0), terms, weights := np.zeros(500), n_jobs=2)
    assert not weights.any()


@pytest.mark.timeout(120)
@pytest.mark.parametrize("options", [{"mode": "serial"}, {"mode": "locked", "n_jobs": 2}], ids=str)
def test_an_index_out_of_range_names_its_line(terms, options):
    short = Count(np.ones(len(terms) - 1, int))
    with pytest.raises(IndexError, match="19999") as caught:
        train(short, terms, np.zeros((500, 3)), random_state=0, **options)
    assert "self.amounts[term]" in str(caught.traceback[-1].statement)


def test_mistakes_in_a_rule():
    @step_rule
    class Allocates:
        def step(self, term, epoch, x, dx):
            dx[0] = x[0] * x[1]
            return 0.0

    @step_rule
    class Silent:
        def step(self, term, epoch, x, dx):
            dx[0] = 1

    for rule, message in [
        (Allocates(), "may not make new arrays"),
        (Silent(), "must return the term's loss"),
        (Silent, "instance of a class"),
        (Count([1]), "amounts must be a number or a NumPy array"),
        (Count(np.array(["a"])), "amounts has dtype"),
    ]:
        with pytest.raises(TypeError, match=message):
            train(rule, [[0, 1]], np.zeros((2, 3)))
    with pytest.raises(TypeError, match="needs a method step"):
        step_rule(type("Short", (), {"step": lambda self, x: 0}))


@pytest.mark.parametrize(
    ("terms", "weights", "message"),
    [
        ([[0, 2]], np.zeros(2), "coordinate 2, but the weights have 2"),
        ([[0, -1]], np.zeros(2), "coordinate -1"),
        ([[0, 2**32]], np.zeros(2), "coordinate 4294967296"),
        ([[0.5]], np.zeros(2), "integers"),
        (sparse.eye(2, format="csc"), np.zeros(2), "must be CSR"),
        (np.zeros((0, 2), int), np.zeros(2), "no term"),
        ([[0]], np.zeros(2, int), "float32 or float64"),
        ([[0]], np.full(2, np.nan), "NaN"),
    ],
)
def test_bad_input(terms, weights, message):
    with pytest.raises(ValueError, match=message):
        train(Kaczmarz(np.zeros(1)), terms, weights)


def test_conflict_report():
    with pytest.raises(ValueError, match="hot_features"):
        hogwild.analyze_conflicts([[0, 1]], terms="coordinates", hot_features=-1)
    report = hogwild.analyze_conflicts([[0, 1], [1, 1], [3, 2]], terms="coordinates")
    assert report.average_degree == pytest.approx(2 / 3)


def test_an_edited_rule_is_compiled_again(tmp_path):
    script = tmp_path / "mine.py"
    for amount in 1, 2:
        script.write_text(
            "import numpy as np\n"
            "from hogwild.engine import step_rule, train\n"
            "@step_rule\n"
            "class Mine:\n"
            "    def step(self, term, epoch, x, dx):\n"
            f"        dx[0] = {amount}\n"
            "        return 0.0\n"
            "print(train(Mine(), [[0]], np.zeros(1), max_iter=3).weights[0])\n"
        )
        assert float(subprocess.check_output([sys.executable, script])) == 3 * amount
