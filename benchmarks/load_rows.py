"""Times loading and checking a task's rows at two sizes in each file format, to show that the cost is linear."""

from __future__ import annotations

import argparse
import csv
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow
import pyarrow.parquet

from c3.data.generators import generate_rows
from c3.data.task_data import load_task_data
from c3.data.writing import write_rows
from c3.tasks.loading import load_task

FORMATS = ("jsonl", "json", "csv", "parquet")
TASK = "environment: {verifier: ifeval, eval_suites: [{holdout: 32}]}\n"


def write(rows: list[dict[str, Any]], path: Path) -> None:
    if path.suffix == ".jsonl":
        write_rows(rows, path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        with path.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(rows[0])
            table.writerows(
                [cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()] for row in rows
            )


def cpu_seconds(task_file: Path, warm_up: Path, file: Path) -> float:
    """A small file is loaded first, so that imports do not flatter the ratio."""
    task = load_task(task_file)
    load_task_data(task, prompt_dataset=str(warm_up))
    start = time.process_time()
    load_task_data(task, prompt_dataset=str(file)).epoch(0, 0)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the smaller size; the larger is ten times it")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these is reported")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()
    sizes = (10, args.rows, 10 * args.rows)
    print(f"| Format | {sizes[1]:,} rows | {sizes[2]:,} rows | Ratio |\n|---|---|---|---|")
    # A new process for each load, as in a real run: none finds memory that another has left ready.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        folder = Path(name)
        (folder / "task.yaml").write_text(TASK)
        for suffix in args.formats:
            files = [folder / f"{size}.{suffix}" for size in sizes]
            for size, file in zip(sizes, files, strict=True):
                rows = generate_rows("instructions", count=size, seed=0, split="train", options={"min_words": 8})
                write([row | {"prompt": f"{row['key']}. {row['prompt']}"} for row in rows], file)
            times = [
                processes.submit(cpu_seconds, folder / "task.yaml", files[0], file).result()
                for file in files[1:] * args.repeats
            ]
            small, large = median(times[::2]), median(times[1::2])
            print(f"| {suffix} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
