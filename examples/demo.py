"""Textbook SGD in three modes, and the defaults, on the sample in data/."""

import time
from pathlib import Path

from tabulate import tabulate

import hogwild

data = Path(__file__).parents[1] / "data"
X, y = hogwild.load_svmlight(data / "wordnet.train.svm")
X_test, y_test = hogwild.load_svmlight(data / "wordnet.test.svm", n_features=X.shape[1])
textbook = {"solver": "sgd", "hot_features": 0, "tol": None, "max_iter": 50}
runs = {
    "SGD, serial": {"mode": "serial", **textbook},
    "SGD, locked": {"mode": "locked", "n_jobs": 2, **textbook},
    "SGD, hogwild": {"mode": "hogwild", "n_jobs": 2, **textbook},
    "defaults": {},
}

print(f"Animal or plant? A linear SVM on {X.shape[0]:,} WordNet glosses. The first run compiles.\n")
rows = []
for name, options in runs.items():
    model = hogwild.HogwildClassifier(random_state=0, **options).fit(X, y)
    started = time.perf_counter()
    model.fit(X, y)
    elapsed = 1000 * (time.perf_counter() - started)
    scores = model.objective_, model.score(X_test, y_test)
    rows.append([name, model.plan_.n_threads, model.n_iter_, elapsed, *scores])
headers = ["", "threads", "epochs", "ms", "objective", "held-out accuracy"]
print(tabulate(rows, headers, floatfmt=["", "", "", ".1f", ".5f", ".1%"]))
