"""The part of `partial_fit` that the classifier and the regressor share."""

import contextlib
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from hogwild.data import validation
from hogwild.data.matrix import Matrix
from hogwild.data.targets import Targets
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear.base import LinearModel
from hogwild.linear.coefficients import Coefficients
from hogwild.linear.objective import INTERCEPT_ROW
from hogwild.linear.stream import Lesson, Stream


class StreamingModel(LinearModel):
    stream_: Stream
    _validated: tuple[Any, ...] = ()  # the parameters of the last batch

    @contextlib.contextmanager
    def _batch(self, X: Any) -> Iterator[Matrix]:
        """Gives the batch's rows. If the block fails, the estimator is as it was."""
        with self._unchanged_on_error():
            # Validating takes longer than learning from a small batch does.
            parameters = operator.attrgetter(*self._parameter_constraints)(self)
            if not self._validated or any(map(operator.is_not, parameters, self._validated)):
                self._validate_params()
                self._validated = parameters
            matrix, features = self._read(X, reset=not self.__sklearn_is_fitted__(), training=True)
            if features is not None:
                raise ValueError("partial_fit takes batches in memory; pass a store to fit")
            yield matrix

    def _learn(self, matrix: Matrix, encoded: Targets) -> None:
        if len(encoded.weights) and not encoded.weights.all():
            kept = np.flatnonzero(encoded.weights)  # the others must not count in the scales
            matrix = validation.as_matrix(validation.to_scipy(matrix)[kept], 1)
            encoded = encoded._replace(values=encoded.values[kept], weights=encoded.weights[kept])
        stream = self._stream(matrix, encoded)
        lesson = None
        if matrix.n_rows:
            problem = self._problem(matrix, encoded, stream.weight + encoded.total_weight)
            with np.errstate(all="ignore"):  # an overflow is noticed, and refused
                lesson = stream.learn(problem, self._resources(), self.eta0)
        n_seen = getattr(self, "n_samples_seen_", 0) + matrix.n_rows
        try:
            self._commit(stream, lesson, encoded.n_outputs, n_seen)
        except KeyboardInterrupt:  # too late to take the batch back, so it is taken whole
            self._commit(stream, lesson, encoded.n_outputs, n_seen)
            raise

    def _stream(self, matrix: Matrix, encoded: Targets) -> Stream:
        """The stream so far, or a new one, holding the estimator's model."""
        stream = getattr(self, "stream_", None) or Stream.begin(
            self._problem(matrix, encoded),
            int(self._rng().integers(2**32)),
            getattr(self, "n_samples_seen_", 0),
            getattr(self, "objective_", 0.0),
        )
        if self.__sklearn_is_fitted__():
            coefficients, intercepts = self._checked_model()
            stream.hold(coefficients.dense(), intercepts)
        return stream

    def _commit(self, stream: Stream, lesson: Lesson | None, n_outputs: int, n_seen: int) -> None:
        if lesson is not None:
            lesson.commit()
            stream, self.plan_ = lesson.stream, lesson.plan
        # The model is a view of the stream's state: a copy would cost a pass over all features.
        table = lanes.unpack(stream.table, n_outputs)
        self._coefficients = Coefficients(self.n_features_in_, None, table[N_GLOBALS:])
        self.intercept_, self.stream_, self.n_samples_seen_ = table[INTERCEPT_ROW], stream, n_seen
        self.n_iter_, self.objective_, self.gap_ = 1, math.nan, math.nan
        self.solver_, self.history_ = "adagrad", []
