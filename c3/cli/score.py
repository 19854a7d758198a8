"""`c3 score`: judge saved responses."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from c3.cli.pairs import flags_for_keys, parse_pairs, with_flags
from c3.errors import InputError

if TYPE_CHECKING:
    from c3.rewards.catalog import Catalog
    from c3.rewards.pool import VerifierPool
    from c3.rewards.scorer import ScoreRequest
    from c3.verifiers.base import Verdict

app = typer.Typer(add_completion=False)

Verifiers = Annotated[
    list[str] | None,
    typer.Option(
        "--verifier",
        metavar="NAME",
        help="A built-in one such as math, or file.py:function or module:function, for rows that name none. "
        "Repeat it to add rewards up. Default: auto, which tells it from each row's fields.",
    ),
]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="A verifier's option, such as mode=loose or code.time_limit=5."),
]
Sources = Annotated[
    list[str] | None,
    typer.Option("--source", metavar="NAME=VERIFIER", help="The verifier of a data_source, as in deepscaler=math."),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: one a core.")]

_MODELS = ("judge", "reward_model")
_BATCH = 64
_FEWEST_BATCHES = 8


@app.command()
def score(
    file: Annotated[str, typer.Argument(help="Rows with a data set's own fields and `response`; - for stdin.")],
    verifier: Verifiers = None,
    option: Options = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=YOURS", help="Read a field from another column: response=output.")
    ] = None,
    source: Sources = None,
    workers: Workers = None,
    thinking_opened: Annotated[
        bool, typer.Option("--thinking-opened", help="The model's chat template ended each prompt with <think>.")
    ] = False,
) -> None:
    """Print one JSON verdict a row. Exits 0, 2 on bad input, 3 if a row is an `error`."""
    from c3.rewards.catalog import Catalog
    from c3.rewards.pool import VerifierPool

    with redirect_stdout(sys.stderr):  # A user's verifier may print when it is imported.
        catalog = Catalog(verifier or (), parse_pairs(option, "--option"), parse_pairs(source, "--source"))
        requests = _read(file, catalog, parse_pairs(column, "--column"), thinking_opened)
    verdicts = []
    with VerifierPool(workers) as pool:
        models = {spec.key: spec for one in requests for spec in one.verifiers if spec.name in _MODELS}
        pool.preflight(models.values())  # One message, and not the same error for every row.
        try:
            for verdict in _score_in_order(pool, requests):
                print(json.dumps(verdict.to_json()), flush=True)
                verdicts.append(verdict)
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(_summary(verdicts), file=sys.stderr)
    if any(verdict.status == "error" for verdict in verdicts):
        raise typer.Exit(3)


def _read(file: str, catalog: Catalog, columns: dict[str, str], thinking_opened: bool = False) -> list[ScoreRequest]:
    """Every row is checked before the first is scored."""
    from c3.data.bad_rows import BadRows
    from c3.data.columns import known_name
    from c3.data.prompts import question_text
    from c3.data.readers import data_suffix, read_rows
    from c3.data.whole_sets import set_warnings
    from c3.rewards.scorer import ScoreRequest
    from c3.verifiers.base import templated_prompt
    from c3.verifiers.registry import build_verifier
    from c3.verifiers.thinking import with_thinking_opened

    source = columns.pop("response", "response")
    source = known_name(source) or source
    with BadRows() as bad:
        rows = list(read_rows(file, columns=columns, bad=bad))
        # In a table, a model's empty response is an empty cell, which the reader drops.
        blank = "" if data_suffix(Path(file)) in (".csv", ".tsv") and any(source in row for _, row in rows) else None
        requests = []
        for number, row in rows:
            try:
                response, specs = _take_response(row, source, blank), catalog.for_row(row)
                for spec in specs:
                    build_verifier(spec).check(row)
                reads_row = all(build_verifier(spec).judges_answer for spec in specs)
                prompt = templated_prompt(row) or (None if reads_row else question_text(row)) or ""
            except InputError as error:
                bad.add(with_flags(error).at(file, number))
                continue
            requests.append(
                ScoreRequest(specs, row, response, with_thinking_opened(prompt) if thinking_opened else prompt)
            )
    try:
        for warning in set_warnings(file, requests, is_detected=not catalog.given):
            print(f"warning: {flags_for_keys(warning)}", file=sys.stderr)
    except InputError as error:
        raise with_flags(error) from None
    return requests


def _take_response(row: dict[str, Any], column: str, default: str | None) -> str:
    response = row.pop(column, default)
    if response is None:
        message = f"it is missing or null. If another of {', '.join(row)} holds it, pass --column response=NAME"
        raise InputError(message, field=column)
    if not isinstance(response, str):
        raise InputError(f"expected text, not {response!r:.80}", field=column)
    return response


def _score_in_order(pool: VerifierPool, requests: list[ScoreRequest]) -> Iterator[Verdict]:
    """Several batches are in flight, so that one slow answer leaves no worker idle, and a judge gets many calls."""
    threads = ThreadPoolExecutor(max(2 * pool.size, _FEWEST_BATCHES))
    pending: deque[Future[list[Verdict]]] = deque(
        threads.submit(pool.score, requests[start : start + _BATCH]) for start in range(0, len(requests), _BATCH)
    )
    try:
        while pending:
            yield from pending.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _summary(verdicts: list[Verdict]) -> str:
    from c3.verifiers.base import THINKING_CUT

    counts = ", ".join(f"{count} {status}" for status, count in Counter(v.status for v in verdicts).most_common())
    rewards = [verdict.reward for verdict in verdicts if verdict.reward is not None]
    lines = [f"{len(verdicts)} rows: {counts}" + (f"; mean reward {fmean(rewards):.4f}" if rewards else "")]
    if cut := sum(THINKING_CUT in verdict.info for verdict in verdicts):
        lines.append(f"{cut} responses were cut off while thinking")
    for mode in ("strict", "loose"):
        if prompts := [followed for v in verdicts if isinstance(followed := v.info.get(mode), list) and followed]:
            instructions = fmean(bool(passed) for followed in prompts for passed in followed)
            lines.append(
                f"IFEval {mode}: {fmean(map(all, prompts)):.2%} of prompts, {instructions:.2%} of instructions"
            )
    errors = Counter(verdict.detail for verdict in verdicts if verdict.status == "error")
    return "\n".join([*lines, *(f"error in {count} rows: {detail}" for detail, count in errors.most_common(3))])
