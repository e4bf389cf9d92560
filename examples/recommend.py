"""Learn which words go together in WordNet's glosses of animals and plants. Draws recommend.png.

A gloss is a user, and its words are the items that it chose.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.manifold import TSNE

import hogwild

data = Path(__file__).parents[1] / "data"
X, y = hogwild.load_svmlight(data / "wordnet.train.svm", zero_based=False)
words = np.array((data / "wordnet.words.txt").read_text().split())
glosses, columns = X.nonzero()
telling = ~np.isin(words[columns], list(ENGLISH_STOP_WORDS))
glosses, chosen = glosses[telling], words[columns[telling]]
model = hogwild.MatrixCompletion(random_state=0).fit(list(zip(glosses, chosen, strict=True)))

names, places, counts = np.unique(chosen, return_inverse=True, return_counts=True)
common = np.argsort(-counts)[:300]
for word in "fish", "dog", "edible":
    print(f"like {word}:", *model.similar_items(word, 5, candidates=names[common])[0])
newcomer = ["wading", "bill", "legs"]
best, scores = model.fold_in(-1, newcomer).recommend(-1, k=5)
print("a gloss with", *newcomer, "might also have:", *best)

# The model never saw which glosses are of animals. The colours show that it found out.
of_animals = np.bincount(places, y[glosses] > 0) / counts
points = TSNE(metric="cosine", perplexity=12, random_state=0).fit_transform(
    model.item_factors_[common]
)
points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
figure = Figure(figsize=(10, 7), layout="constrained")
axes = figure.subplots()
dots = axes.scatter(
    *points.T,
    c=of_animals[common],
    s=counts[common] ** 0.75,
    cmap="BrBG_r",
    edgecolors="grey",
    linewidths=0.3,
)
labelled = np.empty((0, 2))
for name, point in zip(names[common], points, strict=True):
    if not (np.abs(labelled - point) < (0.075, 0.028)).all(axis=1).any():  # there is room
        axes.annotate(name, point, (0, 4), textcoords="offset points", ha="center", fontsize=9)
        labelled = np.vstack([labelled, point])
axes.set_title("The 300 commonest words, placed by their learned factors")
axes.set_axis_off()
figure.colorbar(dots, shrink=0.4, label="share of a word's glosses that are of animals")
figure.savefig("recommend.png", dpi=90)
