"""faiss's batched exact search with AVX-512 forced on: python benches/exact_search.py FOLDER

The OpenBLAS in faiss's wheel takes some newer processors for very old ones, which would flatter Gemsbok.
FOLDER holds X.npy and Y.npy. It prints one line of JSON.
"""

import json
import os
import sys
import time
from pathlib import Path

QUERIES = 1000


def main() -> None:
    # OpenBLAS reads this as it loads.
    if "avx512f" in Path("/proc/cpuinfo").read_text():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    import faiss
    import numpy as np

    users, items = (np.load(Path(sys.argv[1]) / f"{side}.npy") for side in "XY")
    faiss.omp_set_num_threads(2)
    index, queries = faiss.IndexFlatIP(items.shape[1]), users[:QUERIES]
    index.add(items)
    started = time.monotonic()
    index.search(queries, 10)
    print(json.dumps({"queries_per_s": len(queries) / (time.monotonic() - started)}))


if __name__ == "__main__":
    main()
