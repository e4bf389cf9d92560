"""Model files: JSON and plain arrays in a zip archive, never a pickle. See docs/formats.md."""

import dataclasses
import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import hogwild
from hogwild.data.atomic import replacing
from hogwild.engine.plan import Plan
from hogwild.engine.progress import Check
from hogwild.linear.stream import Stream

FORMAT, VERSION = "hogwild-model", 1
_HEADER = "model.json"
_ESTIMATORS = ("HogwildClassifier", "HogwildRegressor", "MatrixCompletion")
_RECORDS: dict[str, Any] = {"Plan": Plan, "Stream": Stream, "Check": Check}


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator. The file at `path` is replaced whole, or not at all.

    A callback, or a `random_state` that is not a number, is saved as None.
    """
    name = next((cls.__name__ for cls in type(model).__mro__ if cls.__name__ in _ESTIMATORS), None)
    if name is None:
        raise TypeError(
            f"save_model takes one of {', '.join(_ESTIMATORS)}, not {type(model).__name__}"
        )
    check_is_fitted(model)
    parameters = {key: getattr(model, key) for key in getattr(hogwild, name)._get_param_names()}
    for key in "callback", "random_state":
        if key in parameters and not np.isscalar(parameters[key]):
            parameters[key] = None
    fitted = {key: value for key, value in vars(model).items() if _is_fitted_attribute(key)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "estimator": name,
            "parameters": {key: _encode(value, archive) for key, value in parameters.items()},
            "fitted": {key: _encode(value, archive) for key, value in fitted.items()},
        }
        archive.writestr(_HEADER, json.dumps(header))


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read what `save_model` or `hogwild train` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["version"] <= VERSION:
                    return _restore(header, archive)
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


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _restore(header: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if header["estimator"] not in _ESTIMATORS or not all(
        map(_is_fitted_attribute, header["fitted"])
    ):
        raise ValueError("it names an unknown estimator or attribute")
    parameters = {key: _decode(value, archive) for key, value in header["parameters"].items()}
    model = getattr(hogwild, header["estimator"])(**parameters)
    model.__dict__.update({key: _decode(value, archive) for key, value in header["fitted"].items()})
    return model


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return _encode_array(value, archive)
    if isinstance(value, Check | Plan | Stream):
        fields = (
            value._asdict()
            if isinstance(value, Check)
            else {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        )
        return {
            "record": type(value).__name__,
            "fields": {key: _encode(item, archive) for key, item in fields.items()},
        }
    if isinstance(value, dict):
        return {
            "pairs": [
                [_encode(key, archive), _encode(item, archive)] for key, item in value.items()
            ]
        }
    if isinstance(value, list):
        return [_encode(item, archive) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"a model file cannot hold {value!r}; use numbers or strings for labels and ids"
    )


def _encode_array(array: np.ndarray, archive: zipfile.ZipFile) -> Any:
    if array.dtype == object:
        return {"objects": _encode(array.tolist(), archive)}
    if array.ndim == 2 and array.strides[0] < array.strides[1]:
        return {"transposed": _encode_array(array.T, archive)}
    if array.dtype.kind == "f" and 4 * np.count_nonzero(array) < array.size:  # hashed or L1 models
        places = np.flatnonzero(array)
        parts = {"places": places, "values": array.flat[places]}
        return {
            "shape": array.shape,
            **{key: _encode_array(part, archive) for key, part in parts.items()},
        }
    name = f"{len(archive.filelist)}.npy"
    with archive.open(name, "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)
    return {"array": name}


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"array": name}:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # the checksum is verified only at the end
                    raise ValueError(f"{name} is longer than its header says")
                return array
        case {"shape": shape, "places": places, "values": values}:
            nonzero = _decode(values, archive)
            array = np.zeros(shape, nonzero.dtype)
            array.flat[_decode(places, archive)] = nonzero
            return array
        case {"transposed": inner}:
            return _decode(inner, archive).T
        case {"objects": items}:
            return np.array(items, object)
        case {"record": name, "fields": fields}:
            return _RECORDS[name](**{key: _decode(item, archive) for key, item in fields.items()})
        case {"pairs": pairs}:
            return dict(pairs)
        case list():
            return [_decode(item, archive) for item in value]
    return value
