import contextlib
import sqlite3
import zipfile

import pytest


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """The files that the cases open."""
    h5py, lmdb, numpy = map(pytest.importorskip, ("h5py", "lmdb", "numpy"))
    folder = tmp_path_factory.mktemp("data")
    (folder / "rows.txt").write_bytes(b"a\nb\nc\nd\n")
    numpy.savez(folder / "data.npz", x=[7, 8, 9])
    with h5py.File(folder / "data.h5", "w") as store:
        store["x"], store["y"] = [1, 2, 3], [4, 5, 6]
    with zipfile.ZipFile(folder / "data.zip", "w") as archive:
        for index in range(3):
            archive.writestr(str(index), f"member {index}")
    with lmdb.open(str(folder / "store")) as store, store.begin(write=True) as transaction:
        for index in range(3):
            transaction.put(str(index).encode(), f"value {index}".encode())
    with contextlib.closing(sqlite3.connect(folder / "data.db")) as database:
        database.executescript("create table t (x); insert into t values (3), (2), (1);")
    return folder
