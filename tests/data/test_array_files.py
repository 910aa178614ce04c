import numpy as np
import pytest
import scipy.io
import scipy.sparse

from seqsmith.core.errors import InputError
from seqsmith.data import limits
from seqsmith.data.formats.frames import FRAMES
from seqsmith.data.reader import read as read_with

ROLL = np.eye(3)


def read(path):
    return [frames.tolist() for frames in read_with(path, FRAMES)["frames"]]


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}])
def test_each_matlab_format_gives_full_and_sparse_matrices(options, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"full": ROLL, "sparse": scipy.sparse.csc_array(ROLL)}, **options)
    assert read(tmp_path / "a.mat") == [ROLL.tolist()] * 2


def test_matlabs_hdf5_format_is_named(tmp_path):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(512))
    with pytest.raises(InputError, match="Save it with -v7"):
        read(tmp_path / "a.mat")


def test_arrays_that_swell_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 10_000)
    silence = np.zeros((5000, 50))
    np.savez_compressed(tmp_path / "a.npz", silence)
    scipy.io.savemat(tmp_path / "a.mat", {"first": ROLL, "second": silence}, do_compression=True)
    scipy.io.savemat(tmp_path / "sparse.mat", {"roll": scipy.sparse.csc_array(silence)})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="unpacks to over 200 times"):
            read(path)
    np.savez(tmp_path / "a.npz", silence)
    assert read(tmp_path / "a.npz") == [silence.tolist()]
