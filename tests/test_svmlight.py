import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import hogwild
from hogwild.data.archives import zstd
from hogwild.data.svmlight import reader as svmlight
from tests.support import TEST, TRAIN, run_python

pytestmark = pytest.mark.filterwarnings("ignore:column 0 is written")
CLEAN = b"1 1:0.5 3:2\n-1\n1 0:-1 2:1e-3\n"
DENSE = [[0, 0.5, 0, 2], [0, 0, 0, 0], [-1, 0, 1e-3, 0]]
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def read(text, **options):
    return hogwild.load_svmlight(io.BytesIO(text), **{"dtype": "float64", **options})


SAVED = {
    "clean": CLEAN,
    "bom": b"\xef\xbb\xbf" + CLEAN,
    "utf-16": CLEAN.decode().encode("utf-16"),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "tabs": CLEAN.replace(b" ", b"\t"),
    "spaces": b"  " + CLEAN.replace(b" ", b"   ").replace(b"\n", b" \n "),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n\n"),
    "comments": "# à: b\n".encode() + CLEAN.replace(b"\n", b"# 9:9, x\n"),
    "no final newline": CLEAN[:-1],
    "labels": b"+1 1:.5 3:2.\n-1.0\n1.0 0:-1 2:1E-3\n",
    "out of order": b"1 3:2 1:0.5\n-1\n1 2:1e-3 0:-1\n",
    "twice": b"1 1:0.5 3:1.5 3:0.5\n-1\n1 0:-1 2:1e-3\n",
    "qid": b"1 qid:3 1:0.5 3:2\n-1 qid:3\n1 qid:4 0:-1 2:1e-3\n",
    "gz": gzip.compress(CLEAN),
    "bz2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    (tmp_path / "data").write_bytes(SAVED[form])
    X, y = hogwild.load_svmlight(tmp_path / "data", dtype="float64")
    assert X.toarray().tolist() == DENSE
    assert X.indices.tolist() == [1, 3, 0, 2]
    assert y.tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:nan", "not a finite"),
        ("1 1:inf", "not a finite"),
        ("1 1:1e39", "not a finite float32"),
        ("1 2:1 3:1e400", "'3:1e400'.*not a finite"),
        ("1e400 1:1", "label"),
        ("nan 1:1", "label 'nan'"),
        ("1 3:", "missing"),
        ("1 :1", "index must be"),
        ("1 a:1", "index must be"),
        ("1 -1:1", "index must be"),
        ("1 1:0,5", "comma"),
        ("1 1:2:3", "not a finite"),
        ("1 7", "expected index:value"),
        ("1,0.5,2", "CSV"),
        ("1:1 2:1", "not with a label"),
        (f"1 {2**40}:1", "limit of 2,147,483,646"),
        (f"1 {2**64 + 5}:1", "limit"),
        (f"1 qid:{2**63} 1:1", "qid"),
        ("\x00\x01", "not svmlight"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_errors_name_file_line_and_cause(tmp_path, line, cause, ending):
    (tmp_path / "bad.svm").write_text(f"1 1:1\n\n{line}\n1 1:1\n", newline=ending)
    with pytest.raises(ValueError, match=rf"bad\.svm, line 3: .*{cause}"):
        hogwild.load_svmlight(tmp_path / "bad.svm")


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_truncated_and_damaged_archives(tmp_path, module):
    packed = module.compress(TRAIN.read_bytes()[:100_000].rpartition(b"\n")[0])
    for damaged in packed[:-500], packed[:5000] + bytes(100) + packed[5100:]:
        (tmp_path / "cut").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cut, line \d+"):
            hogwild.load_svmlight(tmp_path / "cut")


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda text: zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1}),
}


class Trickle:
    """Only `read`, and a few bytes at a time, as from a slow pipe."""

    def __init__(self, content):
        self.stream = io.BytesIO(content)

    def read(self, size):
        return self.stream.read(min(size, 3))


@pytest.mark.parametrize("name", PACKERS)
def test_archives_of_many_streams(monkeypatch, name):
    monkeypatch.setattr(svmlight, "_BYTES_PER_THREAD", 50_000)
    text, pack = TRAIN.read_bytes(), PACKERS[name]
    # The streams end in the middle of lines, and one is empty.
    streams = [pack(text[:77]), pack(b""), pack(text[77:600_000]), pack(text[600_000:])]
    between = {"xz": bytes(8), "zst": b"\x50\x2a\x4d\x18\x02\0\0\0ab"}.get(name, b"")
    packed = between.join(streams) + (bytes(512) if name in ("gz", "xz") else b"")
    for source in io.BytesIO(packed), Trickle(packed):
        assert (hogwild.load_svmlight(source, dtype=float)[0] != read(text)[0]).nnz == 0


@pytest.mark.parametrize("name", PACKERS)
def test_any_damage_to_a_later_stream_is_an_error_or_harmless(name):
    stream = PACKERS[name](CLEAN)
    for at in range(len(stream)):
        flipped = stream[:at] + bytes([stream[at] ^ 4]) + stream[at + 1 :]
        for damaged in flipped, flipped + stream, stream[: at or 1]:
            try:
                _, y = read(stream + damaged)
            except ValueError as error:
                assert "line" in str(error)
            else:  # a timestamp, say
                assert len(y) == 3 + 3 * len(damaged) / len(stream)
    with pytest.raises(ValueError, match="damaged"):
        read(stream + bytes(len(stream) | 1) + stream)


@pytest.mark.parametrize("content", [CLEAN, gzip.compress(CLEAN)], ids=["plain", "gz"])
def test_members_of_tar_and_zip(tmp_path, content):
    (tmp_path / "rows").write_bytes(content)
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "rows", "rows")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "rows", "rows")
    for mode in "r", "r|gz":
        with tarfile.open(tmp_path / "all.tar.gz", mode) as tar:
            assert hogwild.load_svmlight(tar.extractfile(tar.next()))[1].tolist() == [1, -1, 1]
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert hogwild.load_svmlight(archive.open("rows"))[1].tolist() == [1, -1, 1]


def test_an_open_archive_of_padded_streams_and_an_open_text_file(tmp_path):
    stream = lzma.compress(CLEAN)
    for mode in "rb", "rt":
        with lzma.open(io.BytesIO(stream + bytes(4) + stream), mode) as archive:
            assert len(hogwild.load_svmlight(archive)[1]) == 6
    (tmp_path / "misnamed.gz").write_bytes(CLEAN)
    with open(tmp_path / "misnamed.gz") as file:
        file.readline()
        assert hogwild.load_svmlight(file)[1].tolist() == [-1, 1]


@pytest.mark.parametrize("header", [b"12 4 2\n", b"12 4\r\n", b"12\n"])
@pytest.mark.parametrize("multilabel", [False, True])
def test_a_header_of_counts_is_named(header, multilabel):
    with pytest.raises(ValueError, match=r"line 1: .*header of counts"):
        read(header + CLEAN * 4, multilabel=multilabel)


def test_a_numeric_csv_is_not_lists_of_labels():
    with pytest.raises(ValueError, match=r"CSV.*--multilabel"):
        read(b"1,0.5,3\n0,2,7\n", multilabel=True)


def test_files_for_liblinear_are_numbered_from_1(tmp_path):
    with pytest.warns(UserWarning, match="LIBLINEAR.*zero_based=False"):
        hogwild.dump_svmlight(DENSE, [1, -1, 1], tmp_path / "data")
    with pytest.raises(ValueError, match="index 0"):
        hogwild.load_svmlight(tmp_path / "data", zero_based=False)
    hogwild.dump_svmlight(DENSE, [1, -1, 1], tmp_path / "data", zero_based=False)
    for load in hogwild.load_svmlight, load_svmlight_file:
        assert load(tmp_path / "data", dtype=float, zero_based=False)[0].toarray().tolist() == DENSE
    assert min(hogwild.load_svmlight([TRAIN, TEST])[0].indices) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full device")
@pytest.mark.parametrize("name", ["svm", *PACKERS])
def test_writing_to_a_full_disk(tmp_path, name):
    (tmp_path / f"out.{name}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=rf"No space.*out\.{name}"):
        hogwild.dump_svmlight(DENSE, [1, -1, 1], tmp_path / f"out.{name}", zero_based=True)


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="no rows"):
        read(b"# nothing\n")
    assert read(b"1 2147483646:1")[0].shape == (1, 2**31 - 1)
    monkeypatch.setattr(svmlight, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="line 2: longer than the limit of 1 MiB"):
        read(b"1\n1" + b" 1:1" * 1_000_000)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_rows_and_line_numbers_across_blocks(monkeypatch, ending):
    monkeypatch.setattr(svmlight, "_BYTES_PER_THREAD", 5003)
    monkeypatch.setattr(svmlight, "_PIECE_BYTES", 701)
    text = TRAIN.read_bytes().replace(b"\n", ending)
    (X, y), (expected, labels) = read(text), load_svmlight_file(TRAIN, zero_based=True)
    assert (expected != X).nnz == 0
    np.testing.assert_array_equal(y, labels)
    with pytest.raises(ValueError, match=f"line {len(y) + 1}:"):
        read(text + b"oops")


def test_columns_never_shift():
    assert read(b"1 1:5")[0].toarray().tolist() == [[0, 5]]
    assert read(b"1 1:5", n_features=3)[0].toarray().tolist() == [[0, 5, 0]]
    assert read(b"1 0:4 7:5\n1 9:1", n_features=2)[0].toarray().tolist() == [[4, 0], [0, 0]]


def test_several_files_are_stacked():
    X, y = hogwild.load_svmlight([io.BytesIO(b"1 0:1"), io.BytesIO(b"2 2:3")])
    assert (X.toarray().tolist(), y.tolist()) == ([[1, 0, 0], [0, 0, 3]], [1, 2])


def test_query_ids_and_many_labels():
    text = b"3,1 qid:72048431380967004 1:1\n 2:1\nqid:-7 0:1\n2 qid:9223372036854775807\n"
    X, y, queries = read(text, multilabel=True, query_id=True)
    assert y == [(1, 3), (), (), (2,)]
    assert queries.tolist() == [72048431380967004, 0, -7, 2**63 - 1]
    assert X.indices.tolist() == [1, 2, 0]


decimals = st.one_of(
    st.from_regex(
        r"[+-]?([0-9]{1,25}\.?[0-9]{0,25}|\.[0-9]{1,25})([eE][+-]?[0-9]{1,2})?", fullmatch=True
    ),
    st.builds(format, st.floats(-1e308, 1e308), st.sampled_from(["", ".16g", ".18e", ".30e"])),
)


@seeded
@given(st.lists(decimals, min_size=1, max_size=20))
@example(
    [
        "9007199254740993",
        "-0",
        "4.9e-324",
        "2.4703282292062328e-324",
        "1e23",
        "0e999",
        "1e-00000000000000000001",
    ]
)
@example(["9007199254740993.00000000000000000000000000001", "1.7976931348623157e308"])
def test_numbers_are_pythons(numbers):
    X, y = read("\n".join(f"{number} qid:1 1:1 5:{number}" for number in numbers).encode())
    expected = np.array([float(number) for number in numbers])
    assert X.data[1::2].tobytes() == y.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_bits_survive_writing_and_reading(tmp_path, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(800_000), dtype)
    info = np.finfo(dtype)
    values = np.append(
        values[np.isfinite(values)], dtype([info.max, info.smallest_subnormal, 0.1, 1e15, 1e-5])
    )
    X = sparse.csr_matrix(values[:, None])
    hogwild.dump_svmlight(X, values, tmp_path / "data.gz")
    for reader in (
        hogwild.load_svmlight,
        lambda path, **options: load_svmlight_file(path, zero_based=True, **options),
    ):
        found, y = reader(str(tmp_path / "data.gz"), dtype=dtype)
        np.testing.assert_array_equal(found.toarray()[:, 0], values)
        np.testing.assert_array_equal(y, values)


def test_the_writer_is_brief(tmp_path):
    hogwild.dump_svmlight(
        np.float32([[0.1, 0, -25], [0, 0, 0], [0, 1e-30, 0.00125]]),
        [(1, 4), (), ()],
        tmp_path / "data",
    )
    assert (tmp_path / "data").read_text() == "1,4 0:0.1 2:-25\n 0:0\n 1:1e-30 2:0.00125\n"


@settings(seeded, max_examples=40)
@given(st.integers(0, 2**32), st.booleans())
def test_agrees_with_scikit_learn_both_ways(tmp_path_factory, seed, multilabel):
    rng, path = np.random.default_rng(seed), str(tmp_path_factory.getbasetemp() / "both")
    X = sparse.random(rng.integers(1, 30), 40, 0.2, "csr", rng=rng) * 10.0 ** rng.integers(-9, 9)
    y = (
        rng.integers(2, size=(X.shape[0], 4)) | [1, 0, 0, 0]
        if multilabel
        else rng.normal(size=X.shape[0])
    )
    queries = rng.integers(2**62, size=X.shape[0])
    for write in (
        hogwild.dump_svmlight,
        lambda *a, **k: dump_svmlight_file(*a, multilabel=multilabel, **k),
    ):
        write(X, y, path, query_id=queries)
        options = {
            "n_features": 40,
            "multilabel": multilabel,
            "query_id": True,
            "dtype": np.float64,
        }
        ours, theirs = (
            hogwild.load_svmlight(path, **options),
            load_svmlight_file(path, zero_based=True, **options),
        )
        assert (ours[0] != theirs[0]).nnz == 0
        assert list(ours[1]) == list(theirs[1])
        assert ours[2].tolist() == theirs[2].tolist() == queries.tolist()


def test_fuzz_with_bounds_checks():
    code = r"""
        import io, numpy as np, hogwild, pytest
        from hogwild.kernels import threads
        from hogwild.data.svmlight.parser import Count
        overrun = Count(np.frombuffer(b"ab", "u1"), np.array([0, 9]), np.zeros((1, 4), int))
        with pytest.raises(RuntimeError):  # the checks are on, and reach `load`
            threads.run(overrun, 1, 1, 1)
        rng = np.random.default_rng(0)
        pieces = [*b"0123456789+-.eE:,# \t\r\nqid\x00\xff"]
        pieces += [b"qid:", b"1e308", b"9" * 25, b" 1:1", b"\n1 "]
        pieces = [bytes([piece]) if isinstance(piece, int) else piece for piece in pieces]
        accepted = 0
        for trial in range(6000):
            text = bytearray(b"1 qid:2 3:4.5e-6 17:9007199254740993 # x\n-1 0:1\n")
            for _ in range(rng.integers(1, 5)):
                at = rng.integers(len(text) + 1)
                end = at + rng.integers(40 if trial % 5 == 0 else 3)
                text[at:end] = pieces[rng.integers(len(pieces))]
            try:
                X, y = hogwild.load_svmlight(io.BytesIO(text), multilabel=trial % 2)
            except ValueError as error:
                assert "line" in str(error) or "no rows" in str(error), (text, error)
            else:
                X.check_format()
                assert np.isfinite(X.data).all() and len(y) == X.shape[0], text
                accepted += 1
        assert 500 < accepted < 5500
    """
    run_python(code, NUMBA_BOUNDSCHECK="1")


@pytest.mark.parametrize(("module", "name"), [(gzip, "x.gz"), (bz2, "x.bz2"), (lzma, "x.xz")])
def test_an_archive_that_is_already_open(tmp_path, module, name):
    (tmp_path / name).write_bytes(module.compress(CLEAN))
    with module.open(tmp_path / name) as stream:
        np.testing.assert_allclose(hogwild.load_svmlight(stream)[0].toarray(), DENSE)


def test_an_empty_file_among_others():
    X, _ = hogwild.load_svmlight(map(io.BytesIO, [b"", CLEAN, b"\n"]))
    np.testing.assert_allclose(X.toarray(), DENSE)


@pytest.mark.parametrize("other", [-1, 2.5, np.nan])
def test_a_2d_y_that_is_not_an_indicator_is_not_written(tmp_path, other):
    with pytest.raises(ValueError, match="only 0 and 1"):
        hogwild.dump_svmlight(np.eye(2), np.array([[1, other], [0, 1]]), tmp_path / "out")
