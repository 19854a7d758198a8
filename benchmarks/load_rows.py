"""Times loading and checking a task's rows at two sizes in each file format, to show that the cost is linear."""

from __future__ import annotations

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import median

import psutil

from c3.data.check_records import CheckRecords
from c3.data.generators import generate_rows
from c3.data.task_data import load_task_data
from c3.data.writing import write_rows
from c3.tasks.loading import load_task

FORMATS = ("jsonl", "json", "csv", "parquet")
SHAPES = ("ifeval", "math", "verl")
TASK = "environment: {eval_suites: [{holdout: 32}]}\n"
STORY = (
    "A shop sells {0} apples on Monday and twice as many on Tuesday. On Wednesday it is closed, since the owner has "
    "gone to the market in the next town. How many apples has the shop sold by the end of Wednesday?"
)

Row = dict[str, object]


def rows_of(shape: str, count: int) -> Iterator[Row]:
    """No two are alike."""
    if shape == "ifeval":
        rows = generate_rows("instructions", count=count, seed=0, split="train", options={"min_words": 8})
        yield from (row | {"prompt": f"{row['key']}. {row['prompt']}"} for row in rows)
    elif shape == "math":
        for n in range(count):
            yield {"problem": STORY.format(n), "answer": str(3 * n)}
    else:
        for n in range(count):
            yield {
                "data_source": "math_dapo",
                "prompt": [{"role": "user", "content": f"{STORY.format(n)}\nEnd with a line 'Answer: NUMBER'."}],
                "ability": "MATH",
                "reward_model": {"ground_truth": str(3 * n), "style": "rule"},
                "extra_info": {"index": n, "split": "train"},
            }


def write(rows: Iterator[Row], path: Path) -> None:
    if path.suffix == ".jsonl":
        write_rows(rows, path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(list(rows)))
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
    else:
        with path.open("w", newline="") as file:
            table, first = csv.writer(file), list(islice(rows, 1))
            table.writerow(first[0])
            for row in chain(first, rows):
                table.writerow([cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()])


def load(file: Path, with_records: bool) -> None:
    """Prints the seconds on the clock and of all processes. A small file goes first, so that imports do not count."""
    task = load_task(file.with_name("task.yaml"))
    load_task_data(task, prompt_dataset=str(file.with_stem("10")))
    records = CheckRecords(file.parent, task) if with_records else None
    start, start_cpu = time.perf_counter(), sum(os.times()[:4])
    load_task_data(task, prompt_dataset=str(file), records=records).epoch(0, 0)
    if records:
        records.save()
    print(time.perf_counter() - start, sum(os.times()[:4]) - start_cpu, flush=True)


def measure(file: Path, *flags: str) -> tuple[float, float, float]:
    """In a new process, as in a real run. Memory is the peak of the summed resident sizes, so shared pages recur."""
    peak = 0
    with psutil.Popen([sys.executable, __file__, "--load", str(file), *flags], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            time.sleep(0.1)
        seconds, cpu = map(float, process.stdout.read().split())
    return seconds, cpu, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the smaller size; the larger is ten times it")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these is reported")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0])
    parser.add_argument("--resume", action="store_true", help="also time the larger size as a run and its resumption")
    parser.add_argument("--load", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.load:
        return load(args.load, args.resume)
    sizes = (10, args.rows, 10 * args.rows)
    print(f"| Format | {sizes[1]:,} rows (CPU) | {sizes[2]:,} rows (CPU) | Ratio (CPU) | Memory |")
    print("|---|--:|--:|--:|--:|")
    for suffix in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "task.yaml").write_text(TASK)
            files = [Path(folder, f"{size}.{suffix}") for size in sizes]
            for size, file in zip(sizes, files, strict=True):
                write(rows_of(args.shape, size), file)
            runs = [measure(file) for file in files[1:] * args.repeats]
            small, large = ([median(figures) for figures in zip(*runs[n::2], strict=True)] for n in (0, 1))
            ratio = f"{large[0] / small[0]:.1f} ({large[1] / small[1]:.1f})"
            print(f"| {suffix} | {_time(*small[:2])} | {_time(*large[:2])} | {ratio} | {large[2]:.2f} GB |", flush=True)
            for start in ("with its record written", "resumed") if args.resume else ():
                seconds, cpu, memory = measure(files[2], "--resume")
                print(f"| {suffix}, {start} | | {_time(seconds, cpu)} | | {memory:.2f} GB |", flush=True)


def _time(seconds: float, cpu: float) -> str:
    return f"{seconds:.2f} s ({cpu:.2f} s)"


if __name__ == "__main__":
    main()
