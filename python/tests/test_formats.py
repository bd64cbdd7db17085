"""Files that other programs wrote give the same numbers as a clean table."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import saltus
import scipy.io

FRAME = pd.DataFrame({"t": np.arange(6) / 4, "x": np.arange(6) * 1.5 - 2, "y": np.arange(6) ** 2})
COLUMNS = {name: FRAME[name].to_numpy() for name in FRAME}
STAMPED = FRAME.assign(t=pd.Timestamp("2024-02-29 23:59:59") + pd.to_timedelta(FRAME.t, "s"))
WRITERS = {
    "plain.xlsx": lambda path: FRAME.to_excel(path),
    "offset.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=3, startcol=2),
    "stamped.xlsx": lambda path: STAMPED.to_excel(path, index=False),
    "plain.ods": lambda path: FRAME.to_excel(path, index=False),
    "stamped.csv": lambda path: STAMPED.to_csv(path, index=False, sep=";", decimal=","),
    "plain.parquet": lambda path: pl.DataFrame(COLUMNS).write_parquet(path),
    "stamped.parquet": lambda path: STAMPED.astype({"x": "float32"}).to_parquet(path),
    "records.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "columns.npz": lambda path: np.savez_compressed(path, **COLUMNS),
    "columns.mat": lambda path: scipy.io.savemat(path, COLUMNS, do_compression=True),
    "struct.mat": lambda path: scipy.io.savemat(path, {"trial": COLUMNS}),
}


@pytest.fixture
def numbers(tmp_path):
    (tmp_path / "still.toml").write_text("state = { x = 0, y = 0 }\nflow.x = '0'\ninvariants = { a = 'x', b = 'y' }")
    model = saltus.load(tmp_path / "still.toml")
    return lambda path, **options: (model.predict(path, **options).times, model.invariants(path, **options))


@pytest.mark.parametrize("name", WRITERS)
def test_a_table(name, tmp_path, numbers):
    WRITERS[name](tmp_path / name)
    times, values = numbers(tmp_path / name)
    assert times.tolist() == [FRAME.t.tolist()] and values.tolist() == [FRAME[["x", "y"]].to_numpy().tolist()]
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30] if "csv" not in name else b"")
    with pytest.raises(ValueError, match=name):
        numbers(tmp_path / name)


def test_runs_in_an_array_or_in_cells(tmp_path, numbers):
    runs, cells = np.arange(24.0).reshape(2, 6, 2), np.empty(2, object)
    cells[:] = [runs[0], runs[1].astype("int16")]
    np.save(tmp_path / "runs.npy", np.asfortranarray(runs))
    scipy.io.savemat(tmp_path / "cells.mat", {"trials": cells})
    for name in "runs.npy", "cells.mat":
        assert numbers(tmp_path / name, dt=1, columns=["1", "2"])[1].tolist() == runs.tolist()


def test_several_sheets_need_a_choice(tmp_path, numbers):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME.to_excel(book, sheet_name="first", index=False)
        (2 * FRAME).to_excel(book, sheet_name="second", index=False)
    with pytest.raises(ValueError, match="`first`, `second`.*sheet"):
        numbers(tmp_path / "book.xlsx")
    assert numbers(tmp_path / "book.xlsx", sheet="second")[0][0, 1] == 0.5


def test_a_small_file_that_claims_to_be_huge_is_refused(tmp_path, numbers):
    np.savez(tmp_path / "claim.npz", **COLUMNS)
    packed = bytearray((tmp_path / "claim.npz").read_bytes())
    for entry in re.finditer(b"PK\x01\x02", bytes(packed)):
        packed[entry.start() + 24 : entry.start() + 28] = (3 << 30).to_bytes(4, "little")
    (tmp_path / "claim.npz").write_bytes(packed)
    with open(tmp_path / "claim.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 3)})
    for name, hint in [("claim.npz", "4 GB"), ("claim.npy", "more than")]:
        with pytest.raises(ValueError, match=hint):
            numbers(tmp_path / name)
