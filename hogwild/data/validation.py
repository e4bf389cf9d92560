"""The door: kernels run unchecked, so every matrix is validated here, once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hogwild.data.matrix import Matrix
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import load, store

MAX_FEATURES = 2**31 - 1
_SORT_BELOW = 10  # columns per non-zero
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_OUTSIDE, _NOT_FINITE, _UNSORTED, _REPEATED, _ZERO = range(5)


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous view. Writable and read-only arrays would each be compiled for."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.setflags(write=False)
    return view


NO_WEIGHTS = read_only(np.empty(0))  # stands for all ones


def csr(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, n_columns: int) -> Matrix:
    """CSR arrays in the types that kernels take, not yet validated."""
    if indices.itemsize < 4:
        indices = indices.astype(np.int32)
    return Matrix(
        read_only(indptr.astype(np.int64, copy=False)),
        read_only(indices).view(f"u{indices.itemsize}"),
        read_only(_floats(values)),
        int(n_columns),
    )


def _floats(values: np.ndarray) -> np.ndarray:
    """Values in the narrowest float that holds them exactly."""
    if values.dtype in _FLOATS:
        return values
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    narrow = np.can_cast(values.dtype, np.float32) or (
        values.dtype.kind in "iu"
        and max(values.max(initial=0), -int(values.min(initial=0))) < 2**24
    )
    return values.astype(np.float32 if narrow else np.float64, copy=False)


def to_scipy(matrix: Matrix) -> sparse.csr_matrix:
    """The same arrays as a SciPy matrix. Its constructor would copy indices to widen them."""
    shape = matrix.n_rows, matrix.n_columns
    if matrix.indices is None:
        return sparse.csr_matrix(matrix.values.reshape(shape))
    result = sparse.csr_matrix(shape, dtype=matrix.values.dtype)
    result.data, result.indices = matrix.values, matrix.indices.view(f"i{matrix.indices.itemsize}")
    fits = len(matrix.values) <= np.iinfo(result.indices.dtype).max
    result.indptr = matrix.indptr.astype(result.indices.dtype) if fits else matrix.indptr
    return result


def as_matrix(
    X: Any, n_threads: int, *, distinct: bool = True, sort: bool = False, nonzero: bool = False
) -> Matrix:
    """Validate a SciPy matrix, a 2-D array or a `Matrix`. The caller's arrays never change.

    With `distinct`, a cell that is stored twice is summed; with `sort`, columns also ascend;
    with `nonzero`, no zero is stored.
    """
    matrix = _unchecked(X)
    if matrix.n_columns > MAX_FEATURES:
        raise ValueError(f"X has {matrix.n_columns:,} features; the limit is {MAX_FEATURES:,}")
    faults = np.zeros(5, bool)
    threads.run(_Inspect(matrix, faults), matrix.n_rows, n_threads, matrix.cost / 4)
    if faults[_OUTSIDE]:
        raise ValueError(f"X holds a column index outside its {matrix.n_columns} columns")
    if faults[_NOT_FINITE]:
        raise ValueError("Input X contains NaN or infinity")
    # Looking for repeats takes memory for every column, which sorting does not.
    sort = sort or (distinct and matrix.n_columns > _SORT_BELOW * len(matrix.values))
    if faults[_UNSORTED] and distinct and not sort:
        n_threads = max(1, min(n_threads, len(matrix.values) // matrix.n_columns))
        last_row = np.zeros((n_threads, matrix.n_columns), np.uint32)
        threads.run(_FindRepeats(matrix, last_row, faults), matrix.n_rows, n_threads, matrix.cost)
    if (
        faults[_REPEATED]
        or (faults[_UNSORTED] and sort)
        or (nonzero and (faults[_ZERO] or matrix.indices is None))
    ):
        tidy = to_scipy(matrix).copy()
        tidy.sum_duplicates()
        if nonzero:
            tidy.eliminate_zeros()
        return as_matrix(tidy, n_threads)
    return matrix


def cells(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values that a sparse matrix stores, zeros and repeats included."""
    if X.format == "csc":  # converting would change their order
        columns, rows, values = cells(X.T)
        return rows, columns, values
    if X.format == "coo":  # converting would add up repeats
        stored = sparse.coo_array((X.data, X.coords), shape=X.shape)
    else:
        stored = to_scipy(as_matrix(X, 1, distinct=False)).tocoo()
    return stored.row, stored.col, stored.data


def _unchecked(X: Any) -> Matrix:
    if isinstance(X, Matrix):
        return _trimmed(X, X.n_rows)
    if not sparse.issparse(X):
        n_rows, n_columns = X.shape
        indptr = read_only(np.arange(n_rows + 1) * n_columns)
        return Matrix(indptr, None, read_only(_floats(X)).reshape(-1), n_columns)
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, got shape {X.shape}. Reshape your data.")
    if X.format != "csr":
        X = _converted(X)
    return _trimmed(csr(X.indptr, X.indices, X.data, X.shape[1]), X.shape[0])


def _converted(X: Any) -> Any:
    """SciPy converts without checking bounds, so a shallow copy is checked first."""
    if X.format == "coo":
        X = sparse.coo_array((X.data, X.coords), shape=X.shape)
    elif X.format in ("csc", "bsr"):
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        X.check_format(full_check=True)
    return X.astype(_floats(X.data).dtype, copy=False).tocsr() if X.format == "coo" else X.tocsr()


def _trimmed(matrix: Matrix, n_rows: int) -> Matrix:
    indptr, indices, values = matrix.indptr, matrix.indices, matrix.values
    if len(indptr) != n_rows + 1 or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("X's indptr must start at 0, never decrease, and have one entry per row")
    if indices is None:
        return matrix
    if indptr[-1] > min(len(indices), len(values)):
        raise ValueError("X's indptr points past the end of its indices or data")
    return Matrix(indptr, indices[: indptr[-1]], values[: indptr[-1]], matrix.n_columns)


@compiled
class _Inspect(NamedTuple):
    matrix: Matrix
    faults: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        indptr, values = self.matrix.indptr, self.matrix.values
        not_finite = zero = False
        for position in range(indptr[start], indptr[stop]):
            not_finite |= not abs(load(values, position, 0)) < np.inf
            zero |= load(values, position, 0) == 0
        if zero:
            self.faults[_ZERO] = True
        if not_finite:
            self.faults[_NOT_FINITE] = True
        _inspect_indices(
            self.matrix.indices, indptr[start : stop + 1], self.matrix.n_columns, self.faults
        )


@inlined
def _inspect_indices(
    indices: np.ndarray | None, indptr: np.ndarray, n_columns: int, faults: np.ndarray
) -> None:
    """One flat loop vectorises; the descents that it counts between two rows are taken back."""
    if indices is not None and indptr[0] < indptr[-1]:
        largest, descents = load(indices, indptr[0], 0), 0
        for position in range(indptr[0] + 1, indptr[-1]):
            largest = max(largest, load(indices, position, 0))
            descents += load(indices, position, 0) <= load(indices, position - 1, 0)
        for row in range(1, len(indptr) - 1):
            start = indptr[row]
            if indptr[0] < start < indptr[row + 1]:
                descents -= load(indices, start, 0) <= load(indices, start - 1, 0)
        if largest >= np.uint64(n_columns):
            faults[_OUTSIDE] = True
        if descents:
            faults[_UNSORTED] = True


@compiled
class _FindRepeats(NamedTuple):
    """Far cheaper than sorting, and scikit-learn's text vectorisers leave their rows unsorted."""

    matrix: Matrix
    last_row: np.ndarray
    faults: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        last_row, repeated = self.last_row[thread], False
        for row in range(start, stop):
            first, last = self.matrix.span(row)
            for position in range(first, last):
                column, _ = self.matrix.entry(position, first)
                repeated |= load(last_row, column, 0) == np.uint32(row + 1)
                store(last_row, column, 0, row + 1)
        if repeated:
            self.faults[_REPEATED] = True
