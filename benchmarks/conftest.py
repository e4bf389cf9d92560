"""Each benchmark times us and our peers side by side, and records rows for report.py."""

import functools
import json
import re

import pytest
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks import corpora, generators
from benchmarks.report import RESULTS
from benchmarks.timing import BUILD, CORES, Timing


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="full-sized data, in place of a quarter")
    parser.addoption("--file", help="race on this two-class svmlight file too")
    parser.addoption("--offline", action="store_true", help="do not download RCV1")


@pytest.fixture(autouse=True)
def _all_cores():
    """LIBLINEAR leaves OpenMP's limit at its own last count, and hogwild would obey that."""
    threadpool_limits(CORES)


@pytest.fixture(scope="session")
def size(request):
    """Scales a full-sized count to this run."""
    return lambda count: count if request.config.getoption("--full") else count // 4


def unit_rows(X, y):
    return normalize(X), y


@pytest.fixture(scope="session")
def _loader(request, size):
    option = request.config.getoption
    makers = {
        "text-like": lambda: generators.text_like(size(200_000), 60_000),
        "count-like": lambda: generators.text_like(size(100_000), 1_000_000, 60, tfidf=False),
        "click-like": lambda: generators.click_like(size(500_000), 2**19),
        "unit clicks": lambda: unit_rows(*generators.click_like(size(300_000), 2**21, 24)),
        "sample": lambda: corpora.two_classes(BUILD.parent / "data/wordnet.train.svm"),
        "flights": corpora.flights,
        "yeast": corpora.yeast,
        "dna": lambda: corpora.svmlight("dna.scale"),
        "housing": lambda: corpora.svmlight("housing_scale"),
        "abalone": lambda: corpora.svmlight("abalone"),
        "IMDB": corpora.imdb,
        "WordNet": corpora.wordnet,
        "news20": corpora.news20,
        "CLINC150": corpora.clinc150,
        "IMDB's test half": corpora.imdb_test,
        "WordNet in two": corpora.wordnet_halves,
        "IMDB's letters": corpora.imdb_letters,
        "departures": corpora.departures,
        "news20 in two": corpora.news20_halves,
        "CLINC150 in two": corpora.clinc150_halves,
        "Jester": lambda: corpora.likes("jester", above=0),
        "FilmTrust": lambda: corpora.likes("filmtrust", above=3),
        "digits": corpora.digits,
        "Cora": lambda: corpora.papers("cora"),
        "Last.fm": corpora.lastfm,
        "Pubmed": lambda: corpora.papers("pubmed"),
        "WDBC": corpora.wdbc,
        "diabetes": corpora.diabetes,
        "RCV1": lambda: corpora.rcv1(download=option("--full") and not option("--offline")),
        "your file": lambda: corpora.two_classes(option("--file")),
    }
    for name, file in corpora.TWO_CLASSES.items():
        makers[name] = lambda file=file: corpora.two_classes(corpora.locate(f"svmlight/{file}"))
    return functools.cache(lambda name: makers[name]())


@pytest.fixture
def load(_loader):
    def load(name):
        try:
            return _loader(name)
        except OSError as error:
            pytest.skip(f"{name} is not available: {error}")

    return load


@pytest.fixture
def record(request):
    """`record(table, row)` adds a row to a table of the report, or a point to a plot."""
    rows = []
    yield lambda table, row: rows.append([table, row])
    RESULTS.mkdir(parents=True, exist_ok=True)
    place = (
        request.node.reportinfo()[1],
        list(getattr(getattr(request.node, "callspec", None), "indices", {}).values()),
    )
    result = {
        "place": [request.node.path.name, *place],
        "rows": rows,
        "full": request.config.getoption("--full"),
    }
    name = re.sub(r"[^A-Za-z0-9]", "_", f"{request.node.path.stem} {request.node.name}")
    (RESULTS / f"{name}.json").write_text(json.dumps(result))


@pytest.fixture
def ours(benchmark):
    """Times our side with pytest-benchmark, once compiled. Returns the timing and the result."""

    def run(function, rounds=3):
        result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
        return Timing(benchmark.stats.stats.data), result

    return run
