import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from benchmarks import generators
from hogwild import analyze_conflicts
from hogwild.theory import lines


def brute_force(dense):
    held = (dense != 0).astype(float)
    degrees = ((held @ held.T > 0) & ~np.eye(len(held), dtype=bool)).sum(axis=1)
    return {
        "average_degree": degrees.mean(),
        "max_degree": degrees.max(),
        "omega": held.sum(axis=1).max(),
        "delta": held.mean(axis=0).max(),
        "rho": (degrees.max() + 1) / len(held),
        "overlap": len(held) / degrees.mean() if degrees.any() else np.inf,
    }, np.quantile(degrees, 0.5, method="inverted_cdf")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 700), st.integers(1, 60), st.floats(0, 0.5), st.integers(0, 2**32))
def test_exact_equals_brute_force(n_rows, n_columns, density, seed):
    rng = np.random.default_rng(seed)
    dense = rng.random((n_rows, n_columns)) < density * rng.random(n_columns) ** 3
    report = analyze_conflicts(sparse.csr_matrix(dense), n_workers=2, hot_features=3)
    expected, median = brute_force(dense)
    assert {name: getattr(report, name) for name in expected} == pytest.approx(expected)
    assert report.exact and report.quantiles[0.5] == median
    counts = np.sort(dense.sum(axis=0))[::-1]
    assert [round(share * n_rows) for _, share in report.hottest] == counts[counts > 0][
        :10
    ].tolist()
    if report.plan.n_hot and len(set(counts[2:4])) == 2:  # no tie for the last hot place
        expected, _ = brute_force(dense * (dense.sum(axis=0) < counts[2]))
        assert {name: getattr(report.without_hot, name) for name in expected} == pytest.approx(
            expected
        )


def test_stored_zeros_and_repeats():
    X = sparse.csr_matrix(([4.0, 5, 1, 0, 2, -2], [0, 0, 0, 0, 0, 0], [0, 2, 3, 4, 6]), (4, 1))
    report = analyze_conflicts(X)
    assert (report.average_degree, report.omega, report.delta) == (0.5, 1, 0.5)


def test_ratings_and_edges():
    repeated = sparse.coo_array(([1, 2], ([0, 0], [1, 1])))
    assert analyze_conflicts(repeated, terms="ratings").average_degree == 1
    with pytest.raises(ValueError, match="not pairs"):
        analyze_conflicts(np.ones((5, 2)), terms="ratings")
    path = sparse.csr_matrix(np.eye(4, k=1) + np.eye(4, k=-1))
    assert analyze_conflicts(path, terms="edges").average_degree == pytest.approx(4 / 3)
    assert (
        analyze_conflicts(sparse.csr_matrix(np.ones((3, 5))), terms="ratings").average_degree == 6
    )


def with_a_hidden_clique():
    rng = np.random.default_rng(0)
    clique = sparse.csr_matrix((rng.random((5000, 1)) < 0.01).astype(np.float32))
    return sparse.hstack(
        [sparse.random(5000, 50_000, 2e-5, rng=rng, dtype=np.float32), clique], "csr"
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: generators.text_like(3000, 20_000, 10)[0],
        lambda: generators.text_like(2000, 2000)[0],
        with_a_hidden_clique,
    ],
)
def test_the_interval_holds_its_coverage(make):
    X, options = make(), {"n_workers": 2, "hot_features": 50}
    truth = analyze_conflicts(X, **options)
    estimates = [
        analyze_conflicts(X, exact=False, random_state=seed, **options) for seed in range(200)
    ]
    for part in (lambda report: report), (lambda report: report.without_hot):
        low, high = np.transpose([part(estimate).interval for estimate in estimates])
        average = part(truth).average_degree
        assert (
            np.mean((low <= average * (1 + 1e-6)) & (average <= high * (1 + 1e-6))) >= 0.93
        )  # 95%, less noise
        assert np.median(high - low) < 0.4 * average
        assert all(part(estimate).max_degree <= part(truth).max_degree for estimate in estimates)
    assert "estimated" in str(estimates[0]) and "95% interval" in str(estimates[0])
    assert "estimated" not in str(truth)


@pytest.mark.parametrize("n_lines", [50, 400, 4000])
def test_shared_lines_agree_with_simulated_caches(monkeypatch, n_lines):
    capacity, n_threads, rng = 100, 4, np.random.default_rng(0)
    monkeypatch.setattr(lines, "CACHED_LINES", capacity)
    written = generators.zipf(rng, n_lines, 40_000, exponent=0.5)
    caches, last_writer, shared = [{} for _ in range(n_threads)], {}, 0
    for line, thread in zip(written, rng.integers(n_threads, size=len(written)), strict=True):
        other = last_writer.get(line, thread)
        shared += other != thread and line in caches[other]
        cache, last_writer[line] = caches[thread], thread
        cache[line] = cache.pop(line, None)  # the least recently used comes first
        if len(cache) > capacity:
            del cache[next(iter(cache))]
    share = np.repeat(np.bincount(written) / len(written) / 16, 16)
    assert lines.shared_share(share, n_threads) == pytest.approx(shared / len(written), rel=0.1)


def test_rows_that_never_conflict_can_share_lines():
    report = analyze_conflicts(sparse.eye(1000, format="csr"), n_workers=2)
    assert report.average_degree == 0 and report.shares_lines
    assert "50% of writes" in " ".join(str(report).split())
