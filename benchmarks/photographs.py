"""Segmentation problems on the photographs that scikit-image ships."""

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter

_STEPS = (0, 1), (1, 0), (1, 1), (1, -1)
_BINS = 16  # of each colour channel


def load(name):
    """Colours from 0 to 1, of shape (height, width, channels)."""
    from skimage import data

    image = getattr(data, name)()
    return np.atleast_3d(image[0] if isinstance(image, tuple) else image) / 256


def contrast(image, n_neighbours):
    """GrabCut's weights (Rother, Kolmogorov and Blake, 2004): 50 between equal colours."""
    height, width, _ = image.shape
    nodes, colours = (
        np.arange(height * width).reshape(height, width),
        image.reshape(height * width, -1),
    )
    first, second, lengths = [], [], []
    for down, right in _STEPS[: n_neighbours // 2]:
        starts = nodes[: height - down, max(-right, 0) : width - max(right, 0)].ravel()
        first.append(starts)
        second.append(starts + down * width + right)
        lengths.append(np.full(len(starts), np.hypot(down, right)))
    first, second, lengths = map(np.concatenate, (first, second, lengths))
    squares = ((colours[first] - colours[second]) ** 2).sum(axis=1)
    weights = 50 * np.exp(-squares / (2 * squares.mean())) / lengths
    upper = sparse.csr_matrix((weights, (first, second)), shape=(nodes.size,) * 2)
    return upper + upper.T


def scribbles(image):
    """A stroke of label 1 down the middle and one of label 0 near each side; −1 elsewhere."""
    height, width, _ = image.shape
    fixed = np.full((height, width), -1)
    for label, across in (1, 0.5), (0, 0.05), (0, 0.95):
        column = int(across * width)
        fixed[height // 4 : 3 * height // 4, column - 2 : column + 3] = label
    return fixed.ravel()


def colour_costs(image, fixed):
    """Each pixel's negative log-likelihood under the smoothed histogram of each label's strokes."""
    shape = (_BINS,) * image.shape[2]
    bins = np.ravel_multi_index((image.reshape(len(fixed), -1) * _BINS).astype(int).T, shape)
    costs = []
    for label in 0, 1:
        counts = np.bincount(bins[fixed == label], minlength=np.prod(shape)).reshape(shape)
        costs.append(-np.log(gaussian_filter(counts / counts.sum(), 1) + 1e-6).ravel()[bins])
    return np.column_stack(costs)


def segmentation(name, n_neighbours, colours):
    """Adjacency, costs and fixed labels."""
    image = load(name)
    fixed = scribbles(image)
    costs = colour_costs(image, fixed) if colours else np.zeros((len(fixed), 2))
    return contrast(image, n_neighbours), costs, fixed
