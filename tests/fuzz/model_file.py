"""Fuzz the model loader: `python tests/fuzz/model_file.py SECONDS`.

Each file gets a valid checksum after its damage, so that the checks behind the checksum are
reached. It must then be refused with our own error, or else answer questions without a crash.
"""

import contextlib
import json
import os
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import pyarrow as pa

import lacunar as lc
from lacunar.estimator.persistence.model_file import sealed
from lacunar.estimator.recommender import Recommender

FIXTURES = Path(__file__).parent.parent / "formats" / "1"
ODD_VALUES = [None, -1, 0, 1, 2, 10**12, 0.5, float("nan"), "", "x", [], {}, [1, 1], True]


def places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damaged(content, chance):
    if chance.random() < 0.3:
        changed = bytearray(content)
        for _ in range(chance.choice([1, 1, 8])):
            changed[chance.randrange(len(changed))] = chance.randrange(256)
        return sealed(bytearray(changed)) if b"crc32:" in changed else changed
    table = pa.ipc.open_file(content).read_all()
    model = json.loads(table.schema.metadata[b"lacunar.model"])
    if chance.random() < 0.6:
        everywhere = list(places(model))
        (node, key), (other, other_key) = chance.choice(everywhere), chance.choice(everywhere)
        node[key] = json.loads(json.dumps(chance.choice([*ODD_VALUES, *[other[other_key]] * 9])))
    else:
        number = chance.randrange(table.num_columns)
        values = table.column(number)[0].as_py()
        with contextlib.suppress(pa.ArrowException, IndexError, ValueError, OverflowError):
            values[chance.randrange(len(values))] = chance.choice(ODD_VALUES)
            column = pa.array(
                [values[: chance.choice([None, None, -1])]], table.column(number).type
            )
            table = table.set_column(number, str(number), column)
    table = table.replace_schema_metadata(
        table.schema.metadata | {b"lacunar.model": json.dumps(model)}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sealed(bytearray(sink.getvalue()))


def question(model):
    if isinstance(model, Recommender):
        user, item = model.table_.rows[0], model.table_.columns[0]
        model.recommend(n=3)
        model.recommend(history=[item])
        model.predict(user, item)
        model.similar(item)


def main(seconds):
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    contents = {path.name: path.read_bytes() for path in sorted(FIXTURES.glob("*.lacunar"))}
    path, end = Path(tempfile.mkdtemp()) / "model", time.time() + seconds
    seed, n_opened, faults = 0, 0, {}
    while time.time() < end:
        chance, seed = random.Random(seed), seed + 1
        name = chance.choice(list(contents))
        path.write_bytes(damaged(contents[name], chance))
        try:
            with contextlib.suppress(lc.LacunarError):
                model = lc.load(path)
                n_opened += 1
                question(model)
        except Exception as error:
            faults.setdefault(f"{name}: {type(error).__name__}: {str(error)[:90]}", seed - 1)
    print(*(f"seed {seed}, {fault}" for fault, seed in faults.items()), sep="\n")
    print(f"{seed:,} files, {n_opened:,} opened, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
