"""Other libraries' solvers for a task, each as a ladder of settings from cheap to thorough."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import linear_model, svm

from benchmarks import wabbit
from benchmarks.timing import CORES, measure

ITERATIONS = sorted({round(1.12**step) for step in range(6, 75)})
TOLERANCES = (10 * 0.7 ** np.arange(55)).tolist()
MODULES = {
    "Snap ML": "snapml",
    "LIBLINEAR": "liblinear",
    "cyanure": "cyanure",
    "skglm": "skglm",
    "Vowpal Wabbit": "vowpalwabbit",
}


@dataclass
class Solver:
    name: str
    ladder: list
    fit: Callable  # (setting, intercept scaling) -> (coef, intercept), or a call that reads them
    penalises_intercept: bool = False
    setup: Callable = lambda scaling: 0.0  # seconds to bring CSR into the peer's own form


def missing():
    return [name for name, module in MODULES.items() if not importlib.util.find_spec(module)]


def _solution(model):
    return model.coef_, getattr(model, "intercept_", 0.0)


def snap_ml(task):
    import snapml

    kinds = {
        "log_loss": snapml.LogisticRegression,
        "hinge": snapml.SupportVectorMachine,
        "squared_error": snapml.LinearRegression,
    }
    if task.many or task.penalty != "l2" or task.loss not in kinds:
        return
    X, y = task.X32, task.y.astype(np.float32)

    def fit(iterations, scaling):
        options = {"fit_intercept": task.intercept, "intercept_scaling": scaling, "n_jobs": CORES}
        model = kinds[task.loss](
            regularizer=1 / task.C, max_iter=iterations, tol=1e-30, **options
        ).fit(X, y)
        return np.ravel(model.coef_), np.ravel(
            model.intercept_
        ) * scaling if task.intercept else 0.0

    yield Solver("Snap ML", ITERATIONS, fit, True)


def liblinear(task):
    from liblinear import liblinearutil as library

    kinds = {"log_loss": (7, 0), "hinge": (3,), "squared_hinge": (1, 2), "squared_error": (12, 11)}
    if task.many and task.loss == "log_loss":  # it has no softmax
        return
    problems, X, y = {}, task.X64, task.y.astype(float)

    def setup(scaling):
        if scaling not in problems:
            problems[scaling] = measure(lambda: library.problem(y, X), rounds=2)
        return min(problems[scaling][0].runs)

    def solver(kind):
        def fit(tolerance, scaling):
            bias, threads = (
                scaling if task.intercept else -1,
                "" if kind in (7, 12) else f"-m {CORES}",
            )
            free = "-R" if task.intercept and kind in (0, 2, 6, 11) else ""
            cost = task.C / 2 if task.loss == "squared_error" else task.C
            model = library.train(
                problems[scaling][1],
                f"-q -s {kind} -c {cost} -p 0 -e {tolerance} -B {bias} {threads} {free}",
            )
            shape = X.shape[1] + task.intercept, len(task.classes) if task.many else 1
            W = np.ctypeslib.as_array(model.w, shape).copy()
            if task.loss != "squared_error":
                W = W[:, np.argsort(model.get_labels())] if task.many else W * model.get_labels()[0]
            return W[: X.shape[1]].T, W[-1] * scaling if task.intercept else 0.0

        return Solver(f"LIBLINEAR -s {kind}", TOLERANCES, fit, kind not in (0, 2, 6, 11), setup)

    yield from map(solver, (6,) if task.penalty == "l1" else kinds[task.loss])


def scikit_learn(task):
    shared = {"fit_intercept": task.intercept}

    def logistic(solver, X):
        def fit(iterations, _):
            options = {
                "solver": solver,
                "max_iter": iterations,
                "tol": 0,
                "l1_ratio": float(task.penalty == "l1"),
            }
            return _solution(
                linear_model.LogisticRegression(C=task.C, **options, **shared).fit(X, task.y)
            )

        return Solver(f"scikit-learn {solver}", ITERATIONS, fit)

    def ridge(solver):
        def fit(tolerance, _):
            return _solution(
                linear_model.Ridge(1 / task.C, solver=solver, tol=tolerance / 30, **shared).fit(
                    task.X32, task.y
                )
            )

        return Solver(f"scikit-learn {solver}", TOLERANCES, fit)

    def linear_svc(tolerance, scaling):
        options = {
            "loss": task.loss,
            "tol": tolerance,
            "intercept_scaling": scaling,
            "max_iter": 20_000,
        }
        return _solution(
            svm.LinearSVC(C=task.C, dual=True, **options, **shared).fit(task.X64, task.y)
        )

    if task.loss == "squared_error":
        yield ridge("sparse_cg" if hasattr(task.X, "indices") else "cholesky")
    elif task.loss != "log_loss":
        yield Solver("scikit-learn LinearSVC", TOLERANCES, linear_svc, True)
    elif task.penalty == "l2":
        yield from (logistic(solver, task.X32) for solver in ("newton-cg", "lbfgs", "sag"))


def cyanure(task):
    from cyanure.estimators import Classifier, Regression

    if task.many or task.penalty != "l2" or task.loss not in ("log_loss", "squared_error"):
        return
    X, y = task.X32, task.y.astype(np.float32)

    def fit(iterations, _):
        options = {
            "lambda_1": task.alpha,
            "max_iter": iterations,
            "tol": 1e-30,
            "n_threads": CORES,
            "verbose": False,
        }
        options |= {
            "fit_intercept": task.intercept,
            "duality_gap_interval": iterations,
            "safe": False,
        }
        model = (
            Classifier(loss="logistic", **options)
            if task.loss == "log_loss"
            else Regression(**options)
        )
        coef, intercept = _solution(model.fit(X, y))
        return np.ravel(coef), np.ravel(intercept) if task.intercept else 0.0

    yield Solver("cyanure", ITERATIONS, fit)


def skglm(task):
    from skglm import SparseLogisticRegression

    def fit(tolerance, _):
        model = SparseLogisticRegression(
            task.alpha, tol=tolerance / 1e3, fit_intercept=task.intercept
        )
        return _solution(model.fit(task.X64, task.y))

    if task.penalty == "l1":
        fit(10, None)  # it compiles in each process, which we do not count
        yield Solver("skglm", TOLERANCES, fit)


def vowpal_wabbit(task):
    losses = {"log_loss": "logistic", "hinge": "hinge", "squared_error": "squared"}
    if task.many or task.penalty != "l2" or task.loss not in losses:
        return
    cache = wabbit.Cache(task.X32, task.y)
    l2 = task.alpha * (2 if task.loss == "squared_error" else 1)
    shared = (
        f"{cache.options} --loss_function {losses[task.loss]} --holdout_off "
        f"--min_prediction -50 --max_prediction 50 {'' if task.intercept else '--noconstant'}"
    )

    def solver(name, options):
        def fit(passes, _):
            workspace = wabbit.run(f"{shared} {options} --passes {passes}")
            return lambda: cache.solution(workspace)

        return Solver(name, ITERATIONS, fit)

    # Its adaptive steps level off at another objective. The last option applies the pending decay.
    yield solver("Vowpal Wabbit --sgd", f"--sgd --l2 {l2} --predict_only_model")
    if task.loss != "hinge":
        options = f"--bfgs --termination 0 --no_bias_regularization --l2 {l2 * len(task.y)}"
        yield solver("Vowpal Wabbit --bfgs", options)


def solvers(task):
    """The likely winners come first, so that the others can be cut short."""
    makers = {
        "Snap ML": snap_ml,
        "LIBLINEAR": liblinear,
        "skglm": skglm,
        "cyanure": cyanure,
        "scikit-learn": scikit_learn,
        "Vowpal Wabbit": vowpal_wabbit,
    }
    return [
        solver for name, make in makers.items() if name not in missing() for solver in make(task)
    ]
