"""Mixed load on ALS with a build every few seconds: python benches/soak.py [MINUTES [SWAPS]]

Prints memory, disk and open files as it goes, and fails on any failed request.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inputs
from harness import memory_mb, request, result, served

# History is kept for a tenth of the run, which makes ten retention windows.
SETTINGS = "-w 2 -D oryx.als.hyperparams.features=16 -D oryx.batch.storage.max-generations=3"


def disk_kb(folder: Path) -> int:
    while True:
        try:
            return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) // 1024
        except FileNotFoundError:
            continue


def main(minutes: float = 20, swaps: float = 100) -> None:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        folder = Path(scratch)
        inputs.pairs(folder / "pairs.csv", 20_000)
        body = (folder / "pairs.csv").read_bytes()
        arguments = f"als {folder}/pairs.csv {SETTINGS} -D oryx.batch.storage.max-age-data-hours={minutes / 600}"
        with served(arguments, folder / "state") as (url, _):
            options = f"--rate 200 --writes 0.25 --duration {int(minutes * 60)} --log {folder}/log --plot {folder}/plot"
            load, started = pool.submit(result, f"bench --url {url} {options}"), time.monotonic()
            for swap in range(1, int(swaps) + 1):
                # Every user stays in the history that is kept.
                request(f"{url}/ingest", body)
                request(f"{url}/admin/batch?wait=true", b"")
                if swap % max(swaps // 10, 1) == 0:
                    layers = request(f"{url}/admin/status")["layers"]
                    memory = {name: memory_mb(layer["pid"]) for name, layer in layers.items()}
                    files = sum(len(list(Path(f"/proc/{layer['pid']}/fd").iterdir())) for layer in layers.values())
                    print(
                        f"swap {swap}: {memory} MB, {disk_kb(folder / 'state')} kB on disk, {files} open files",
                        flush=True,
                    )
                time.sleep(max(0, started + swap * minutes * 60 / swaps - time.monotonic()))
            print(load.result())


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
