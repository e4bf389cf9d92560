"""Recommend films from generated ratings, and draw recommend.png."""

import numpy as np
from matplotlib.figure import Figure

import hogwild

rng = np.random.default_rng(0)
genres, tastes = rng.integers(3, size=300), rng.normal(size=(2000, 3))
users, films = rng.integers(2000, size=80_000), rng.integers(300, size=80_000)
stars = np.clip(np.round(3 + tastes[users, genres[films]] + rng.normal(0, 0.5, 80_000)), 1, 5)
model = hogwild.MatrixCompletion(rank=8, random_state=0).fit(np.column_stack([users, films]), stars)

# A newcomer loves five films of genre 0 and dislikes five others.
rated = [*np.flatnonzero(genres == 0)[:5], *np.flatnonzero(genres != 0)[:5]]
model.fold_in(9999, rated, [5] * 5 + [1] * 5)
best, scores = model.recommend(9999, k=10)
print("recommended films:", best, "of genres", genres[best])

directions = np.linalg.svd(model.item_factors_, full_matrices=False)[2][:2]
points = model.item_factors_ @ directions.T
figure = Figure(figsize=(5, 4), layout="constrained")
axes = figure.subplots()
axes.scatter(*points.T, c=genres, s=10)
axes.scatter(*points[best].T, facecolors="none", edgecolors="red", s=70, label="recommended")
axes.set(title="Learned film factors, coloured by genre", xticks=[], yticks=[])
axes.legend()
figure.savefig("recommend.png", dpi=80)
