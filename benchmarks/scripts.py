"""What a user of another tool runs on a raw file, as a process of its own.

`python benchmarks/scripts.py NAME TRAIN TEST ...` prints when training ended, and then the score.
Each imports only what it needs, and none is charged for saving its model or for exiting.
"""

import json
import os
import sys
import time

CODES = ["month", "day", "hour", "carrier", "flight", "tailnum", "origin", "dest", "time_hour"]


def tfidf_svm(train, test):
    import numpy as np
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    rows = pd.read_csv(train, keep_default_na=False)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    model = make_pipeline(vectorizer, LinearSVC()).fit(rows.text, rows.label)
    yield
    rows = pd.read_csv(test, keep_default_na=False)
    yield model.score(rows.text, rows.label)


def fasttext(train, test):
    """Its default rate of 0.1 is no quicker and far less accurate. More epochs gain nothing."""
    import fasttext

    options = {"lr": 1.0, "thread": len(os.sched_getaffinity(0))}
    model = fasttext.train_supervised(train, wordNgrams=2, verbose=0, **options)
    yield
    yield model.test(test)[1]


def one_hot_logistic(train, test):
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import GridSearchCV, ShuffleSplit
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    rows = pd.read_csv(train)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), CODES), remainder=StandardScaler()
    )
    search = GridSearchCV(
        LogisticRegression(solver="newton-cg"),
        {"C": [0.03, 0.1, 0.3, 1, 3]},
        scoring="neg_log_loss",
        cv=ShuffleSplit(1, test_size=0.2, random_state=0),
        n_jobs=-1,
    )
    model = make_pipeline(encoder, search).fit(rows.drop(columns="label"), rows.label)
    yield
    rows = pd.read_csv(test)
    yield log_loss(rows.label, model.predict_proba(rows))


def wabbit(train, test, rate):
    from vowpalwabbit import Workspace

    options, model = "--quiet --loss_function logistic", f"{train}.model"
    Workspace(f"{options} -b 22 -l {rate} -d {train} -f {model}").finish()
    yield
    tester = Workspace(f"{options} -t -i {model} -d {test}")
    yield tester.get_sum_loss() / tester.get_weighted_examples()


if __name__ == "__main__":
    steps = globals()[sys.argv[1]](*sys.argv[2:])
    next(steps)
    print(json.dumps([time.time(), next(steps)]))
