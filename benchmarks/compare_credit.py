"""Tunes and compares the credit algorithms on tasks where credit matters, and writes a table and a plot.

Finished runs are kept, so the command can be stopped and repeated. docs/credit.md gives the method.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from statistics import fmean

from compare_credit_report import Results, plot, tables
from compare_credit_runs import Result, Run
from compare_credit_studies import ABLATIONS, BASELINE, METHODS, STUDIES, Study

from openrlhf.cluster.device import usable_cores


def _warm_up(study: Study, folder: Path) -> None:
    from compare_credit_warmup import warm_up

    warm_up(study, folder)


def _do(pool: Executor, jobs: dict[Path, Callable[[], None]]) -> None:
    """Each job makes its path."""
    futures = {pool.submit(job): path for path, job in jobs.items() if not path.exists()}
    for done, future in enumerate(as_completed(futures), 1):
        future.result()
        print(f"{done}/{len(futures)} {futures[future]}", flush=True)


def _results(pool: Executor, runs: Iterable[Run]) -> dict[Run, Result]:
    saved = {run: run.saved() for run in runs}
    _do(pool, {run.file: run.train for run in saved})
    return {run: result for run in saved if (result := run.saved())}


def compare(pool: Executor, studies: dict[str, Study], methods: Sequence[str], seeds: int, output: Path) -> Results:
    models = {output / name / "model": study for name, study in studies.items()}
    _do(pool, {folder: partial(_warm_up, study, folder) for folder, study in models.items()})
    trials = {
        (name, method, rate): [Run(study, output / name, method, rate, seed) for seed in study.tuning_seeds]
        for name, study in studies.items()
        for method in methods
        for rate in study.rates
    }
    tuning = _results(pool, (run for runs in trials.values() for run in runs))
    scores = {trial: fmean(tuning[run].late_success for run in runs) for trial, runs in trials.items()}
    rates = {
        (name, method): max((scores[name, method, rate], rate) for rate in study.rates)[1]
        for name, study in studies.items()
        for method in methods
    }
    runs = [
        Run(studies[name], output / name, method, rate, seed)
        for seed in range(seeds)
        for (name, method), rate in rates.items()
    ]
    results: Results = {name: {method: [] for method in methods} for name in studies}
    for run, result in _results(pool, runs).items():
        results[run.folder.name][run.method].append(result)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--methods", nargs="+", choices=METHODS | ABLATIONS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N", help="tuning uses others")
    parser.add_argument("--workers", type=int, default=usable_cores(), help="runs at once, each on one core")
    parser.add_argument("--output", type=Path, default=Path("runs/compare_credit"))
    options = parser.parse_args()

    os.environ |= {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    studies, methods = {name: STUDIES[name] for name in options.studies}, [*dict.fromkeys([BASELINE, *options.methods])]
    pool = ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"))
    try:
        results = compare(pool, studies, methods, options.seeds, options.output)
    finally:
        pool.shutdown(cancel_futures=True)
    markdown = tables(results)
    (options.output / "compare_credit.md").write_text(markdown, encoding="utf-8")
    plot(results, options.output / "compare_credit.png")
    print(f"{markdown}\nThe table and the plot are in {options.output}")


if __name__ == "__main__":
    main()
