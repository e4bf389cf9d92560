"""Cut a figure out of a photograph from a few strokes, and draw segment.png.

The photograph is NASA's of Eileen Collins (public domain), which scikit-image ships.
"""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.ndimage import binary_dilation, gaussian_filter
from skimage import data, draw

import hogwild

photo = data.astronaut()
pixels = np.arange(512 * 512).reshape(512, 512)

# Each stroke is a label (1 for the figure) and the rows and columns of its corners.
STROKES = [
    (1, [(80, 165), (35, 200), (35, 255), (85, 285)]),
    (1, [(165, 225), (235, 225), (250, 165), (200, 140), (290, 60), (440, 35)]),
    (1, [(255, 285), (330, 330), (400, 330), (358, 430), (400, 485), (490, 480), (490, 170)]),
    (0, [(330, 5), (215, 15), (20, 20), (30, 120), (170, 115)]),
    (0, [(200, 315), (15, 330), (20, 490), (320, 490), (270, 400), (40, 420)]),
]
fixed = np.full((512, 512), -1)
for label, corners in STROKES:
    line = np.zeros((512, 512), bool)
    for start, stop in pairwise(corners):
        line[draw.line(*start, *stop)] = True
    fixed[binary_dilation(line, iterations=3)] = label

# A label is cheap for the colours that are common under its strokes.
bins = tuple(photo.reshape(-1, 3).T // 16)
costs = np.empty((pixels.size, 2))
for label in 0, 1:
    counts, _ = np.histogramdd(photo[fixed == label], 16, [(0, 256)] * 3)
    costs[:, label] = -np.log(gaussian_filter(counts / counts.sum(), 1) + 1e-5)[bins]

# An edge is cheap to cut between pixels of unlike colour.
first = np.r_[pixels[:, :-1].ravel(), pixels[:-1].ravel()]
second = np.r_[pixels[:, 1:].ravel(), pixels[1:].ravel()]
colours = photo.reshape(-1, 3).astype(float)
contrast = ((colours[first] - colours[second]) ** 2).sum(axis=1)
weights = 8 + 200 * np.exp(-contrast / contrast.mean())
edges = sparse.csr_array((weights, (first, second)), shape=(pixels.size, pixels.size))

cut = hogwild.graph_cut(edges + edges.T, costs, fixed=fixed.ravel())
print(f"energy {cut.energy:.1f}, and no labelling is below {cut.lower_bound:.1f}")
inside = cut.labels.reshape(512, 512) == 1

marked = photo.copy()
marked[fixed == 0], marked[fixed == 1] = (0, 90, 255), (255, 255, 0)
figure = Figure(figsize=(8, 4.3), layout="constrained")
pictures = {"strokes": marked, "cut": np.where(inside[..., None], photo, 255)}
for axes, (title, picture) in zip(figure.subplots(1, 2), pictures.items(), strict=True):
    axes.imshow(picture)
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig("segment.png", dpi=80)
