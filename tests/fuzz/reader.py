"""Feed damaged files to the reader: `python tests/fuzz/reader.py [SECONDS] [SEED]`.

Each must give a sound table or one of lacunar's own errors. Any other outcome is printed, its
input is kept in a temporary folder, and the exit status is 1.
"""

import gzip
import io
import random
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

import lacunar as lc
from lacunar.io.formats import delimited
from lacunar.io.pairs import read_labels, read_pairs
from lacunar.io.read import as_table

TEXTS = [
    "userId,movieId,rating,timestamp\n1,10,4.5,964982703\n1,11,3,964982704\n2,10,5,964982705\n",
    "1\t10\t4\t964982703\n1\t11\t3\t964982704\n2\t10\t5\t964982705\n",
    "1::007::4\n1::7::3\n2::7::5\n",
    "1 1 2\r\n1 2 4\r\n2 2 3.5\r\n",
    'Orders\n\nCustomer;SKU;Description;Qty;Date;Status\n7;A1;"Mug; red";1.200;31/01/2024;paid\n'
    ";A1;Mug;2;01/02/2024 10:30;paid\n8;B2;Tée;-1;2 Feb 2024;cancelled\nTotal;;;1.201;;\n",
    '"","a","b","Total"\n"x",1,2,3\n"y",4,,4\n"z",0,9,9\n"Total",5,11,16\n\nSource: a survey\n',
    "region,2019,2020\nNorth,1.5,NA\nSouth,,3\n",
    "milk,eggs,tea\nmilk\ntea,jam\neggs,jam,milk,rye\n",
    '{"user": "a", "item": 1, "stars": 4}\n{"user": "b", "item": "x", "stars": null}\n',
    '[{"user": "a", "items": ["x", "y"]}, {"user": "b", "items": []}]',
    "id|title\n10|Heat (1995)\n11|Up\n",
]
PIECES = [
    *(bytes([byte]) for byte in b',;\t| "\\\n\r\0\xff\xe9#.-09{}[]:'),
    *(b"::", b'""', b"\r\n", b"\n\n", b"NA", b"inf", b"1e999", b"1e308", b"9" * 30, b"Total"),
    *(b"null", b"true", b"user", b"item", b"rating", b"sep=;\n", b"2024-01-31", b"13/13/13"),
    *(text.encode() for text in ("\ufeff", "\xa0", "−", "e\u0301", "²", "٣", "\u2028")),
]
OPTIONS = {
    "layout": ["long", "wide", "baskets"],
    "kind": ["ratings", "counts"],
    "header": [True, False],
    "separator": [",", ";", " ", "::", "tab", "é", "1"],
    "decimal": [".", ","],
    "missing": [0, "NA", "x", float("nan"), -1e300],
    "encoding": ["utf-8", "utf-16", "latin-1"],
    "date_order": ["day-first", "month-first"],
    **{name: [1, 2, 3, "none", "user"] for name in ("row", "column", "value", "time", "skip")},
}


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def binary_samples():
    frame, matrix = pd.read_csv(io.StringIO(TEXTS[0])), sp.csr_array(np.arange(6.0).reshape(2, 3))
    return [
        written(frame.to_parquet),
        written(frame.to_feather),
        written(lambda stream: frame.to_excel(stream, index=False)),
        written(lambda stream: frame.to_csv(stream, compression="zip")),
        written(lambda stream: sp.save_npz(stream, matrix)),
        written(lambda stream: sp.save_npz(stream, matrix.tocoo())),
        written(lambda stream: np.save(stream, matrix.toarray())),
        written(lambda stream: scipy.io.mmwrite(stream, matrix)),
        written(lambda stream: scipy.io.mmwrite(stream, np.eye(3))),
        gzip.compress(TEXTS[0].encode()),
        TEXTS[4].encode("utf-16"),
    ]


def damaged(data, chance):
    if zipfile.is_zipfile(io.BytesIO(data)) and chance.random() < 0.8:  # Get past the checksums.
        stream = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w") as new:
            victim = chance.choice(old.namelist())
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), chance) if name == victim else old.read(name)
                )
        return stream.getvalue()
    data = bytearray(data)
    for _ in range(chance.choice([0, 1, 1, 2, 3, 8])):
        at, span = chance.randint(0, len(data)), chance.choice([0, 1, 1, 2, 5, 30, 1000])
        match chance.randrange(4):
            case 0:
                del data[at : at + span]
            case 1:
                data[at:at] = data[at : at + span] * chance.choice([1, 1, 40])
            case 2:
                data[at : at + 1] = chance.randbytes(1)
            case _:
                data[at : at + span % 3] = chance.choice(PIECES)
    return bytes(data)


def check(table):
    table.to_scipy().check_format(full_check=True)
    assert table.shape == (len(set(table.rows)), len(set(table.columns)))
    assert np.isfinite(table.cells.values).all()
    assert table.times is None or len(table.times) == table.n_cells
    assert table.titles is None or len(table.titles) == table.shape[1]


def try_one(path, chance, options):
    match chance.randrange(10):
        case 0:
            check(lc.read(io.StringIO(TEXTS[0]), titles=path))
        case 1:
            users, items = read_pairs(path)
            assert len(users) == len(items)
            read_labels(path)
        case _:
            expected = chance.choice([None, "ratings", "counts"])
            check(as_table(path, expected, net_returns=chance.random() < 0.5, **options))


def main(seconds=60.0, seed=0):
    warnings.simplefilter("error", RuntimeWarning)
    samples, chance = [text.encode() for text in TEXTS] * 2 + binary_samples(), random.Random(seed)
    folder, faults, n_files, n_read = Path(tempfile.mkdtemp(prefix="fuzz-")), set(), 0, 0
    print(f"If the process dies, its input is {folder / 'input'}.", flush=True)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        n_files += 1
        (path := folder / "input").write_bytes(damaged(chance.choice(samples), chance))
        names = chance.sample(sorted(OPTIONS), chance.choice([0, 0, 0, 1, 1, 3]))
        options = {name: chance.choice(OPTIONS[name]) for name in names}
        delimited._WORTH_A_KERNEL = chance.choice([0, 1 << 24])
        try:
            try_one(path, chance, options)
            n_read += 1
        except lc.LacunarError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = ([frame for frame in frames if "lacunar/data" in frame.filename] or frames)[-1]
            if (place.filename, place.lineno) not in faults:
                faults.add((place.filename, place.lineno))
                kept = path.rename(folder / f"fault-{len(faults)}")
                print(f"{kept} {options}\n  {place.filename}:{place.lineno}: {error!r:.200}")
    print(f"{n_files:,} files: {n_read:,} read, {len(faults)} kinds of fault.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
