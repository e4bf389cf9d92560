"""Model files: JSON and plain arrays in a zip archive, never a pickle. See docs/formats.md."""

import json
import os
import pkgutil
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hogwild.data.atomic import replacing
from hogwild.data.running import Centring
from hogwild.engine.plan import Plan
from hogwild.engine.progress import Check
from hogwild.linear.coefficients import Coefficients
from hogwild.linear.estimators import HogwildClassifier, HogwildRegressor
from hogwild.linear.pipeline import ServingPipeline
from hogwild.linear.stream import Stream
from hogwild.linear.tuning.estimators import HogwildClassifierCV, HogwildRegressorCV

FORMAT, VERSION = "hogwild-model", 2
_HEADER = "model.json"


class Schema(NamedTuple):
    """What a file holds of one class. Its keys are fixed for ever; the attributes may be renamed.

    An estimator's parameters are saved too, and an attribute that it lacks is left out. Any other
    class is built from its fields, as keyword arguments.
    """

    source: Any  # the class, or its `_path` if importing it would slow other models down
    fields: dict[str, str]  # each key in the file, and the attribute that it holds

    @property
    def kind(self) -> Any:
        return pkgutil.resolve_name(self.source) if isinstance(self.source, str) else self.source


def _path(kind: Any) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}:{kind.__name__}"


def _fitted(keys: str) -> dict[str, str]:
    return {key: f"{key}_" for key in keys.split()}


def _plain(keys: str) -> dict[str, str]:
    return {key: key for key in keys.split()}


_ENGINE = _fitted("n_iter n_passes merge_work history plan")
_LINEAR = {
    **_ENGINE,
    **_fitted("n_features_in feature_names_in intercept objective gap solver n_samples_seen"),
    **_fitted("stream n_shards bytes_per_round"),
    "coef": "_coefficients",
}
_CLASSIFIER = _LINEAR | _fitted("classes multilabel sparse_output")
_SEARCH = _fitted("alpha alphas scores")
_COMPLETION = {
    **_ENGINE,
    **_fitted("users items rating_range mean scale feature_names_in has_ratings reading"),
    **{key: f"_{key}" for key in ("choices", "interest", "seed")},
    **_fitted("user_factors item_factors user_bias item_bias"),
}
SCHEMAS = {
    "HogwildClassifier": Schema(HogwildClassifier, _CLASSIFIER),
    "HogwildRegressor": Schema(HogwildRegressor, _LINEAR),
    "HogwildClassifierCV": Schema(HogwildClassifierCV, _CLASSIFIER | _SEARCH),
    "HogwildRegressorCV": Schema(HogwildRegressorCV, _LINEAR | _SEARCH),
    "MatrixCompletion": Schema("hogwild.completion.estimator:MatrixCompletion", _COMPLETION),
    "Choices": Schema("hogwild.completion.choices:Choices", _plain("pairs later")),
    "Factors": Schema(
        "hogwild.completion.trainer:Factors", _plain("users items user_bias item_bias")
    ),
    "Featurizer": Schema(
        "hogwild.data.features.featurizer:Featurizer",
        _fitted("n_features_in feature_names_in layout vocabulary reading"),
    ),
    "Layout": Schema(
        "hogwild.data.features.layout:Layout", _plain("role_of scales crosses ngrams")
    ),
    "Vocabulary": Schema(
        "hogwild.data.features.vocabulary:Vocabulary", _plain("keys counts n_rows ends text")
    ),
    "Pipeline": Schema(ServingPipeline, {}),
    "Check": Schema(Check, _plain("epoch seconds objective gap held_out")),
    "Plan": Schema(
        Plan, _plain("mode n_threads n_hot period damping collisions simulated back_offs")
    ),
    "Stream": Schema(
        Stream,
        _plain("table moments seed head_start centring n_rows n_entries weight")
        | _plain("target_mean target_variance target_reach"),
    ),
    "Centring": Schema(
        Centring, _plain("indices values n_rows next_survey columns centres variances")
    ),
}
_NAMES = {_path(schema.source): name for name, schema in SCHEMAS.items()}
_NAMES[_path(Pipeline)] = "Pipeline"


def save_model(model: Any, path: str | os.PathLike[str], *, resumable: bool = True) -> None:
    """Write a fitted estimator. The file at `path` is replaced whole, or not at all.

    With `resumable=False`, the state that only `partial_fit` needs is left out. A callback, or a
    `random_state`, `cv` or `scoring` that is not a number or a name, is saved as None.
    """
    if not isinstance(model, BaseEstimator) or _name_of(model) is None:
        known = ", ".join(name for name in SCHEMAS if issubclass(SCHEMAS[name].kind, BaseEstimator))
        raise TypeError(f"save_model takes one of {known}, not {type(model).__name__}")
    check_is_fitted(model)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        content = _Writer(archive, left_out=() if resumable else ("stream",)).encode(model)
        archive.writestr(_HEADER, json.dumps({"format": FORMAT, "version": VERSION, **content}))


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read what `save_model` or `hogwild train` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header, reader = json.loads(archive.read(_HEADER)), _Reader(archive)
                if header["version"] <= VERSION:
                    for version in range(header["version"], VERSION):
                        _MIGRATIONS[version](header, reader.decode)
                    return reader.estimator(header)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a hogwild model ({error})") from error
    raise ValueError(
        f"{path} is a model of format {header['version']}; "
        f"this release reads up to {VERSION}, so upgrade hogwild"
    )


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def _name_of(value: Any) -> str | None:
    """A subclass is saved as its nearest base with a schema."""
    return next((_NAMES[path] for path in map(_path, type(value).__mro__) if path in _NAMES), None)


class _Writer(NamedTuple):
    """Turns a value into JSON, and puts its arrays in the archive."""

    archive: zipfile.ZipFile
    left_out: tuple[str, ...]

    def encode(self, value: Any) -> Any:
        if name := _name_of(value):
            return self._object(name, value)
        match value:
            case np.generic():
                return value.item()
            case np.ndarray():
                return self._array(value)
            case _ if hasattr(value, "to_list"):  # pandas' names of columns
                return self.encode(value.to_list())
            case Coefficients():
                features, rows = map(self._array, value.in_use())
                return {"n_features": value.n_features, "features": features, "rows": rows}
            case dict():
                return {"pairs": [self.encode(list(pair)) for pair in value.items()]}
            case tuple():
                return {"tuple": self.encode(list(value))}
            case list():
                return [self.encode(item) for item in value]
            case None | str() | int() | float():
                return value
        raise TypeError(
            f"a model file cannot hold {value!r}; use numbers or strings for labels and ids"
        )

    def _object(self, name: str, value: Any) -> dict[str, Any]:
        kind, attributes = SCHEMAS[name].kind, SCHEMAS[name].fields
        fields = {
            key: self.encode(getattr(value, attribute))
            for key, attribute in attributes.items()
            if key not in self.left_out and hasattr(value, attribute)
        }
        if not issubclass(kind, BaseEstimator):
            return {"record": name, "fields": fields}
        parameters = {key: getattr(value, key) for key in kind._get_param_names()}
        for key in "callback", "random_state", "cv", "scoring":
            if key in parameters and not np.isscalar(parameters[key]):
                parameters[key] = None
        parameters = {key: self.encode(item) for key, item in parameters.items()}
        return {"estimator": name, "parameters": parameters, "fitted": fields}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": self.encode(array.tolist())}
        if array.ndim == 2 and array.strides[0] < array.strides[1]:
            return {"transposed": self._array(array.T)}
        if array.dtype.kind == "f" and 4 * np.count_nonzero(array) < array.size:
            places = np.flatnonzero(array)
            values = self._array(array.flat[places])
            return {"shape": array.shape, "places": self._array(places), "values": values}
        name = f"{len(self.archive.filelist)}.npy"
        with self.archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
        return {"array": name}


class _Reader(NamedTuple):
    archive: zipfile.ZipFile

    def decode(self, value: Any) -> Any:
        match value:
            case {"array": name}:
                with self.archive.open(name) as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    if member.read(1):  # the checksum is verified only at the end
                        raise ValueError(f"{name} is longer than its header says")
                    return array
            case {"shape": shape, "places": places, "values": values}:
                nonzero = self.decode(values)
                array = np.zeros(shape, nonzero.dtype)
                array.flat[self.decode(places)] = nonzero
                return array
            case {"transposed": inner}:
                return self.decode(inner).T
            case {"objects": items}:
                return np.array(items, object)
            case {"n_features": n_features, "features": features, "rows": rows}:
                return Coefficients.of(n_features, self.decode(features), self.decode(rows))
            case {"estimator": _}:
                return self.estimator(value)
            case {"record": name, "fields": fields}:
                return SCHEMAS[name].kind(**self._attributes(name, fields))
            case {"pairs": pairs}:
                return dict(self.decode(pairs))
            case {"tuple": items}:
                return tuple(self.decode(items))
            case list():
                return [self.decode(item) for item in value]
        return value

    def estimator(self, saved: dict[str, Any]) -> Any:
        name, parameters = saved["estimator"], saved["parameters"]
        if name not in SCHEMAS:
            raise ValueError(f"it names an unknown estimator, {name}")
        model = SCHEMAS[name].kind(**{key: self.decode(item) for key, item in parameters.items()})
        vars(model).update(self._attributes(name, saved["fitted"]))
        return model

    def _attributes(self, name: str, fields: dict[str, Any]) -> dict[str, Any]:
        attributes = SCHEMAS[name].fields
        if unknown := fields.keys() - attributes.keys():
            raise ValueError(f"this release knows no {min(unknown)!r} in a {name}")
        return {attributes[key]: self.decode(item) for key, item in fields.items()}


# A migration rewrites a header as the next format has it. It may put arrays straight into it.


def _from_format_1(header: dict[str, Any], decode: Callable[[Any], Any]) -> None:
    """Format 1 held every attribute that ends in an underscore, and `coef_` for all features."""
    known = SCHEMAS[header["estimator"]].fields
    fitted = {name[:-1]: value for name, value in header["fitted"].items() if name[:-1] in known}
    if header["estimator"] == "MatrixCompletion":
        choices = {"record": "Choices", "fields": {"pairs": header["fitted"]["rated_"]}}
        fitted |= {"choices": choices, "has_ratings": True, "seed": 0}
        header["parameters"]["recommend_by"] = "rating"
    header["fitted"] = fitted
    if "coef" in fitted:
        fitted["coef"] = _coefficients_from_format_1(
            fitted["coef"], fitted["n_features_in"], decode
        )
    if "stream" in fitted:
        _stream_from_format_1(fitted["stream"]["fields"], decode)


def _stream_from_format_1(fields: dict[str, Any], decode: Callable[[Any], Any]) -> None:
    """Its moments were Σ 1, Σ x and Σ x², and its G were not divided by the mean of x²."""
    table, moments = decode([fields["table"], fields["moments"]])
    fields["table"] = table
    used = np.flatnonzero(moments[:, 2])
    squares = moments[used, 2] / moments[used, 0]
    moments[used, 1] = moments[used, 0] * np.log(squares)
    fields["moments"] = np.zeros((len(moments), 4))
    fields["moments"][used, :3] = moments[used]
    rows = table.reshape(len(table), 2, -1)  # the weights, then their G
    rows[2 + used, 1] /= squares[:, None]
    fields["target_reach"] = 3 * fields["target_variance"] ** 0.5


def _coefficients_from_format_1(
    saved: dict[str, Any], n_features: int, decode: Callable[[Any], Any]
) -> dict[str, Any]:
    inner = saved.get("transposed", saved)
    if "places" not in inner:
        return {"n_features": n_features, "features": None, "rows": np.atleast_2d(decode(saved)).T}
    shape = (1, *inner["shape"])[-2:]
    axes = np.unravel_index(decode(inner["places"]), shape)
    outputs, features = axes if inner is saved else axes[::-1]
    used, places = np.unique(features, return_inverse=True)
    rows = np.zeros((len(used), shape[0] if inner is saved else shape[1]))
    rows[places, outputs] = decode(inner["values"])
    return {"n_features": n_features, "features": used, "rows": rows}


_MIGRATIONS = {1: _from_format_1}
