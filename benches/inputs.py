"""Seeded inputs for the whole jobs, for a run that has no peers to take them from."""

from pathlib import Path

import numpy as np


def pairs(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    users = (random.random(rows) ** 2 * max(rows // 72, 10)).astype(int)
    items = ((random.random(rows) ** 3 * 27_000).astype(int) + users % 20 * 100) % 27_000
    np.savetxt(path, np.column_stack([users, items]), "%d", ",")


def events(path: Path, rows: int, users: int, items: int) -> None:
    """Events like `pairs`, each a second after the last, written in pieces."""
    import pyarrow
    import pyarrow.csv

    random = np.random.default_rng(1)
    with path.open("wb") as out:
        for start in range(0, rows, 5_000_000):
            count = min(rows - start, 5_000_000)
            user = (random.random(count) ** 2 * users).astype(int)
            item = ((random.random(count) ** 3 * items).astype(int) + user % 20 * 100) % items
            times = (1_500_000_000 + start + np.arange(count)) * 1000
            table = pyarrow.table({"user": user, "item": item, "strength": np.ones(count, int), "time": times})
            pyarrow.csv.write_csv(table, out, pyarrow.csv.WriteOptions(include_header=False))


def blobs(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    centres = random.normal(size=(100, 32))
    np.savetxt(path, centres[random.integers(100, size=rows)] + random.normal(size=(rows, 32)), "%.4f", ",")


def table(path: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    numbers, categories = random.normal(size=(rows, 24)), random.integers(20, size=(rows, 6))
    target = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + categories[:, 0] % 2 > 0.5
    np.savetxt(path, np.column_stack([numbers, categories, target]), ["%.4f"] * 24 + ["%d"] * 7, ",")


def text(path: Path, rows: int) -> None:
    np.savetxt(path, (50_000 ** np.random.default_rng(1).random((rows, 12))).astype(int), "w%d", " ")


def factors(folder: Path, features: int, users: int, items: int) -> None:
    """Writes X.npy and Y.npy."""
    random = np.random.default_rng(1)
    folder.mkdir(exist_ok=True)
    for name, rows in (("X", users), ("Y", items)):
        np.save(folder / f"{name}.npy", random.standard_normal((rows, features), np.float32))


def as_oryx(folder: Path) -> None:
    """Adds Oryx's layout to a folder of X.npy and Y.npy."""
    import pyarrow
    import pyarrow.csv

    for name in "XY":
        vectors = np.load(folder / f"{name}.npy")
        (folder / name).mkdir(exist_ok=True)
        with (folder / name / "part-0").open("wb") as out:
            for start in range(0, len(vectors), 50_000):
                columns, sink = vectors[start : start + 50_000].T, pyarrow.BufferOutputStream()
                table = pyarrow.table({str(at): np.ascontiguousarray(column) for at, column in enumerate(columns)})
                pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
                lines = sink.getvalue().to_pybytes().splitlines()
                out.writelines(b'["%d",[%s]]\n' % row for row in enumerate(lines, start))
    extensions = f'<Extension name="features" value="{vectors.shape[1]}"/><Extension name="implicit" value="true"/>'
    (folder / "model.pmml").write_text(f"<PMML>{extensions}</PMML>")
