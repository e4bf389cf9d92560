"""Recover three regions from a generated noisy image, and draw segment.png."""

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

import hogwild

size = 200
row, column = np.mgrid[:size, :size]
truth = np.where(np.hypot(row - 80, column - 80) < 50, 2, (row + column > 260).astype(int))
noisy = truth + np.random.default_rng(0).normal(0, 0.8, truth.shape)

line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(size, size))
neighbours = sparse.kronsum(line, line)
costs = (noisy.reshape(-1, 1) - np.arange(3)) ** 2
cut = hogwild.graph_cut(1.5 * neighbours, costs)
print(f"energy {cut.energy:.1f}, and no labelling is below {cut.lower_bound:.1f}")

figure = Figure(figsize=(8, 2.9), layout="constrained")
pictures = {"truth": truth, "noisy": noisy, "cut": cut.labels.reshape(truth.shape)}
for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
    axes.imshow(picture, vmin=-1, vmax=3)
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig("segment.png", dpi=70)
