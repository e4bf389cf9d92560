"""Other libraries' solvers for a task, each as a ladder of settings from cheap to thorough."""

import functools
import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

from benchmarks.timing import CORES, once

ITERATIONS = sorted({round(2 ** (step / 4)) for step in range(57)})
TOLERANCES = [10 ** (1 - step / 4) for step in range(37)]
_NARROW = 1000  # weights, up to which solvers that factorise a matrix are raced too
_SMALL = 1_000_000  # non-zeros, up to which one thread may beat several


class Solver(NamedTuple):
    name: str
    ladder: list
    fit: Callable  # (setting, intercept scaling) -> (coef, intercept)
    penalises_intercept: bool = False
    setup: Callable = lambda: 0.0  # prepares once, and returns the seconds of that which count
    calls_blas: bool = False
    follows: str = ""  # a near twin, from whose best scaling and setting its search starts


def _solution(model):
    return model.coef_, getattr(model, "intercept_", 0.0)


def _by_threads(task, make):
    """`make(n_threads)` on all cores. Small data go to one thread first, and the others follow."""
    if task.X.size >= _SMALL or CORES == 1:
        return [make(CORES)]
    return [make(1), make(CORES)._replace(follows=make(1).name)]


def snap_ml(task):
    import snapml

    kinds = {
        "log_loss": snapml.LogisticRegression,
        "hinge": snapml.SupportVectorMachine,
        "squared_error": snapml.LinearRegression,
    }
    if task.many or task.loss not in kinds:
        return
    X, y = task.X32, task.y.astype(np.float32)
    kind = functools.partial(kinds[task.loss], regularizer=1 / task.C, tol=1e-30)

    def dual(n_jobs, iterations, scaling):
        options = {"fit_intercept": task.intercept, "intercept_scaling": scaling}
        model = kind(max_iter=iterations, n_jobs=n_jobs, **options).fit(X, y)
        return np.ravel(model.coef_), np.ravel(model.intercept_) * scaling if task.intercept else 0

    def primal(n_jobs, iterations, scaling):
        """Its own intercept comes back as 0 here, so it gets a constant column."""
        constant = sparse.csc_matrix(np.full((len(y), 1), scaling * task.intercept, np.float32))
        model = kind(max_iter=iterations, n_jobs=n_jobs, penalty="l1", dual=False)
        weights = np.ravel(model.fit(sparse.hstack([X.tocsc(), constant]), y).coef_)
        return weights[:-1], weights[-1] * scaling

    fit = primal if task.penalty == "l1" else dual

    def solver(n_jobs):
        name = "Snap ML" + " on one thread" * (n_jobs == 1)
        return Solver(name, ITERATIONS, functools.partial(fit, n_jobs), True)

    yield from _by_threads(task, solver)


def liblinear(task):
    from liblinear import liblinearutil as library

    kinds = {
        "l2": {
            "log_loss": (0, 7),
            "hinge": (3,),
            "squared_hinge": (1, 2),
            "squared_error": (11, 12),
        },
        "l1": {"log_loss": (6,), "squared_hinge": (5,)},
    }[task.penalty].get(task.loss, ())
    if task.many and task.loss == "log_loss":  # it has no softmax
        return
    X, y = task.X64, task.y.astype(float)
    cost = task.C / 2 if task.loss == "squared_error" else task.C
    primal, serial = (0, 2, 5, 6, 11), (7, 12)

    @functools.cache
    def problem():
        library.problem(y[:2], X[:2])  # it compiles
        return once(lambda: library.problem(y, X))

    def fit(options, tolerance, scaling):
        bias = scaling if task.intercept else -1
        rows = problem()[1]
        if rows.bias != bias:
            rows.set_bias(-1)  # it cannot go straight from one scaling to another
        model = library.train(rows, f"-q {options} -c {cost} -p 0 -e {tolerance} -B {bias}")
        shape = X.shape[1] + task.intercept, len(task.classes) if task.many else 1
        W = np.ctypeslib.as_array(model.w, shape).copy()
        if task.loss != "squared_error":
            W = W[:, np.argsort(model.get_labels())] if task.many else W * model.get_labels()[0]
        return W[: X.shape[1]].T, W[-1] * scaling if task.intercept else 0.0

    def solver(kind, n_threads):
        options = f"-s {kind}" + f" -m {n_threads}" * (n_threads > 1)
        free = " -R" * (task.intercept and kind in primal)
        run = functools.partial(fit, options + free)
        return Solver(f"LIBLINEAR {options}", TOLERANCES, run, not free, lambda: problem()[0])

    for kind in kinds:
        make = functools.partial(solver, kind)
        yield from [make(1)] if kind in serial else _by_threads(task, make)


def scikit_learn(task):
    is_narrow = task.X.shape[1] * (len(task.classes) if task.many else 1) <= _NARROW
    is_full = sparse.issparse(task.X) and task.X.size > np.prod(task.X.shape) / 5

    def solver(name, ladder, make, X=task.X32, penalises_intercept=False):
        def fit(*setting):
            model = make(*setting).set_params(fit_intercept=task.intercept)
            return _solution(model.fit(X.toarray() if is_full else X, task.y))

        return Solver(f"scikit-learn {name}", ladder, fit, penalises_intercept, calls_blas=True)

    def logistic(name, iterations, _):
        return linear_model.LogisticRegression(C=task.C, solver=name, max_iter=iterations, tol=0)

    def ridge(name, tolerance, _):
        return linear_model.Ridge(1 / task.C, solver=name, tol=tolerance / 30)

    def lasso(iterations, _):
        return linear_model.Lasso(task.alpha, precompute=is_full, max_iter=iterations, tol=0)

    def svc(tolerance, scaling):
        options = {"tol": tolerance, "intercept_scaling": scaling, "max_iter": 10**6}
        return svm.LinearSVC(C=task.C, loss="hinge", **options)

    if (task.loss, task.penalty) == ("squared_error", "l1"):
        yield solver("Lasso", ITERATIONS, lasso, task.X64)
    elif task.loss == "squared_error":
        if is_narrow and (is_full or not task.intercept or not sparse.issparse(task.X)):
            yield solver("cholesky", [1], functools.partial(ridge, "cholesky"), task.X64)
        yield solver("sparse_cg", TOLERANCES, functools.partial(ridge, "sparse_cg"))
    elif task.loss == "hinge":  # LIBLINEAR's own code, but with no cap on its iterations
        twin = "LIBLINEAR -s 3" + f" -m {CORES}" * (CORES > 1)
        yield solver("LinearSVC", TOLERANCES, svc, task.X64, True)._replace(follows=twin)
    elif (task.loss, task.penalty) == ("log_loss", "l2"):
        # With two classes, the other peers have faster codes of the first two methods.
        for name in ["sag", "newton-cg"] * task.many + ["lbfgs"] + ["newton-cholesky"] * is_narrow:
            X = task.X64 if is_narrow else task.X32  # unscaled columns need the digits
            yield solver(name, ITERATIONS, functools.partial(logistic, name), X)


def cyanure(task):
    from cyanure.estimators import Classifier, Regression

    if task.loss == "hinge":
        return
    logistic = "multiclass-logistic" if task.many else "logistic"
    loss = {"log_loss": logistic, "squared_hinge": "sqhinge", "squared_error": "square"}[task.loss]
    X = task.X64 if task.X.shape[1] <= _NARROW else task.X32
    y = (np.searchsorted(task.classes, task.y) if task.many else task.y).astype(X.dtype)
    # Its squared hinge is half of ours.
    options = {"lambda_1": task.alpha / (2 if loss == "sqhinge" else 1), "penalty": task.penalty}
    options |= {"tol": 1e-30, "verbose": False, "safe": False, "fit_intercept": task.intercept}
    options["n_threads"] = CORES
    kind = Regression if loss == "square" else functools.partial(Classifier, loss=loss)

    def fit(iterations, _):
        model = kind(max_iter=iterations, duality_gap_interval=iterations, **options)
        coef, intercept = _solution(model.fit(X, y))
        return coef.T if task.many else np.ravel(coef), np.ravel(intercept) if task.intercept else 0

    yield Solver("cyanure", ITERATIONS, fit)


def skglm(task):
    from skglm import Lasso, SparseLogisticRegression

    kinds = {"log_loss": SparseLogisticRegression, "squared_error": Lasso}
    if task.many or task.penalty != "l1" or task.loss not in kinds:
        return

    def fit(tolerance, _, rows=None, alpha=task.alpha):
        model = kinds[task.loss](alpha, tol=tolerance / 100, fit_intercept=task.intercept)
        X, y = (task.X64, task.y) if rows is None else (task.X64[rows], task.y[rows])
        return _solution(model.fit(X, y.astype(float)))

    @functools.cache
    def setup():
        """It compiles in each process, which does not count."""
        fit(1, None, np.linspace(0, len(task.y) - 1, 50).astype(int), 1e-3)
        return 0.0

    yield Solver("skglm", TOLERANCES, fit, setup=setup)


def solvers(task):
    """Those that are installed. Likely winners come first, so that the others can be cut short."""
    makers = {"snapml": snap_ml, "liblinear": liblinear, "sklearn": scikit_learn}
    makers |= {"cyanure": cyanure, "skglm": skglm}
    found = [make for module, make in makers.items() if importlib.util.find_spec(module)]
    if task.penalty == "l1":
        found.sort(key=lambda make: make is snap_ml)
    return [solver for make in found for solver in make(task)]
