"""Time `klastra run` on tables beyond the memory budget, as a whole process, and check its result.

    python benchmarks/streaming.py parquet:5 parquet:50 csv:5

Each case is a format and millions of rows. The rows have 8 columns: six round groups, and 500 rows
of a seventh that lies apart. They are written in parts of a million to the temporary folder.
Options after `--` go to `klastra run`.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COLUMNS, GROUPS, RARE_ROWS, PART_ROWS = 8, 6, 500, 10**6


def write_parts(folder, kind, millions):
    # Imported here, since a child's peak memory counts that of its parent when it started.
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    centres = random.uniform(-10, 10, (GROUPS, COLUMNS))
    for part in range(millions):
        rows = random.standard_normal((PART_ROWS, COLUMNS))
        rare = RARE_ROWS if part == millions // 2 else 0
        rows[rare:] += centres[random.integers(GROUPS, size=PART_ROWS - rare)]
        rows[:rare] += 20
        frame = pl.DataFrame(rows, [f"x{column}" for column in range(COLUMNS)], orient="row")
        if kind == "csv":
            frame.write_csv(folder / f"part-{part}.csv", float_precision=4)
        else:
            frame.write_parquet(folder / f"part-{part}.parquet", compression="snappy")


def measure(kind, millions, options):
    with tempfile.TemporaryDirectory() as folder:
        parts, out = Path(folder, "parts"), Path(folder, "out")
        parts.mkdir()
        writer = multiprocessing.Process(target=write_parts, args=(parts, kind, millions))
        writer.start()
        writer.join()
        size = sum(path.stat().st_size for path in parts.iterdir())
        command = [sys.executable, "-m", "klastra", "run", parts, "--out", out, *options]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"Failed: {command}")
        summary = json.loads((out / "summary.json").read_bytes())
    sizes = [profile["size"] for profile in summary["profiles"]]
    print(
        f"{kind:8}{summary['rows']:12,}{size / 1e9:7.2f} GB{seconds:8.1f} s"
        f"{usage.ru_maxrss * 1024 / 1e9:7.2f} GB{len(sizes):10}{min(sizes):12,}"
        f"  {summary['algorithm']}",
        flush=True,
    )


def main():
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    print(
        f"{'':8}{'rows':>12}{'input':>10}{'time':>10}{'peak':>10}{'clusters':>10}{'smallest':>12}"
    )
    for case in words[:split] or ["parquet:5", "parquet:50", "csv:5"]:
        kind, millions = case.split(":")
        measure(kind, int(millions), words[split + 1 :])


if __name__ == "__main__":
    main()
