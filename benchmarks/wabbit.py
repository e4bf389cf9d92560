"""Vowpal Wabbit, which trains from a cache file of its own. Making that file is not timed."""

import functools
import hashlib
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import hogwild

_CONSTANT = 11650396  # the hash of its intercept


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def run(options):
    from vowpalwabbit import Workspace

    return Workspace(f"--quiet {options}")


def write(X, y, path):
    """It takes a feature's number for its hash."""
    hogwild.dump_svmlight(X, y, path)
    path.write_bytes(
        b"".join(line.replace(b" ", b" | ", 1) for line in path.read_bytes().splitlines(True))
    )


class Cache:
    """A data set's cache file, with no feature in the intercept's slot."""

    def __init__(self, X, y):
        bits = X.shape[1].bit_length()
        self._constant = _CONSTANT % 2**bits
        self._slots = np.arange(X.shape[1]) + (np.arange(X.shape[1]) >= self._constant)
        text = Path(_folder().name) / hashlib.sha256(X.indptr.tobytes() + y.tobytes()).hexdigest()
        self.options = f"-b {bits} --cache_file {text}.cache"
        if not text.with_suffix(".cache").exists():
            write(sparse.csr_matrix((X.data, self._slots[X.indices], X.indptr)), y, text)
            run(f"-d {text} {self.options}").finish()
            text.unlink()

    def solution(self, workspace):
        weights = [workspace.get_weight(slot) for slot in (*self._slots.tolist(), self._constant)]
        workspace.finish()
        return np.array(weights[:-1]), weights[-1]
