"""Rebuild the sample: is a WordNet gloss about an animal (+1) or a plant (-1)?

Needs Debian's wordnet-base, or the folder that holds WordNet 3.0's data.noun as the argument.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

import hogwild

LABELS = {"05": 1, "20": -1}  # the lexicographer files noun.animal and noun.plant

source = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/wordnet") / "data.noun"
entries = [
    line for line in source.read_text().splitlines() if line[9:11] in LABELS and line[0] != " "
]
glosses = [line.split(" | ", 1)[1] for line in entries]
labels = [LABELS[line[9:11]] for line in entries]
train, test, y_train, y_test = train_test_split(
    glosses, labels, train_size=8000, test_size=2000, random_state=0
)
vectoriser = TfidfVectorizer(min_df=2, dtype=np.float32).fit(train)
for name, texts, y in ("train", train, y_train), ("test", test, y_test):
    X = vectoriser.transform(texts)
    X.data = X.data.round(3)
    hogwild.dump_svmlight(X, y, Path(__file__).with_name(f"wordnet.{name}.svm"), zero_based=False)
words = "".join(f"{word}\n" for word in vectoriser.get_feature_names_out())
Path(__file__).with_name("wordnet.words.txt").write_text(words)
