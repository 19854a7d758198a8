"""`c3 data`: generate the built-in synthetic sets, and fetch the public ones."""

from __future__ import annotations

import json
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError, nearest

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Generate, fetch or list the built-in data sets.")

Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]


@app.command("list")
def list_sets() -> None:
    """Name the sets that can be generated or fetched."""
    from c3.data.generators import GENERATORS
    from c3.data.public import PUBLIC_SETS
    from c3.verifiers.modebench_tasks import split_names

    print("Generated (c3 data generate NAME, or `generate: NAME` in a task):")
    for name, generator in GENERATORS.items():
        options = ", ".join(generator.options.model_fields) or "none"
        print(f"  {name:<16}{generator.description}. Verifier: {generator.verifier}. Options: {options}.")
    print("  reasoning_gym/NAME  Any generator of reasoning-gym, with the extra of that name. Verifier: reasoning_gym.")
    print("Public (c3 data fetch NAME, or `path: HUB_ID` in a task):")
    for name, public in PUBLIC_SETS.items():
        print(f"  {name:<16}{public.credit}: {public.hub_id} ({', '.join(public.files)})")
    print("ModeBench (c3 data fetch NAME, or `modebench: NAME` in a task; c3 data fetch modebench takes all):")
    print(textwrap.fill(", ".join(split_names()), 110, initial_indent="  ", subsequent_indent="  "))


@app.command()
def generate(
    name: Annotated[str, typer.Argument(help="A generator; see c3 data list.")],
    out: Annotated[Path | None, typer.Option(help="A JSONL file to write. Default: standard output.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many rows. Default: 512.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same rows.")] = 0,
    split: Annotated[str, typer.Option(help="train or test; they share no prompt.")] = "train",
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the generator.")] = None,
    force: Force = False,
) -> None:
    """Write a synthetic set: the same rows that a task with these settings trains on."""
    from c3.cli.pairs import parse_pairs
    from c3.data.generators import generate_rows
    from c3.data.limits import check_count
    from c3.data.writing import write_rows

    check_count(count, "--count")
    if out and out.exists() and not force:
        raise InputError("it exists; pass --force to replace it", file=out)
    rows = generate_rows(name, count=count, seed=seed, split=split, options=parse_pairs(option, "--option"))
    if out is None:
        sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        print(f"Wrote {write_rows(rows, out)} rows to {out}")


@app.command()
def fetch(
    names: Annotated[list[str], typer.Argument(help="Public sets; see c3 data list.")],
    out: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("data"),
    force: Force = False,
) -> None:
    """Download public sets as JSONL files, for machines without a network."""
    from c3.data.public import downloads
    from c3.data.writing import write_rows

    available = downloads()
    for name in names:
        if name.lower() not in available:
            raise InputError(f"there is no public set '{name}'. {nearest(name.lower(), available)} See c3 data list")
    for name in names:
        for file, rows in available[name.lower()].items():
            if (out / file).exists() and not force:
                print(f"Kept {out / file}, which exists")
            else:
                print(f"Wrote {write_rows(rows(), out / file)} rows to {out / file}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a task file."""
    from c3.tasks.loading import task_schema

    print(json.dumps(task_schema(), indent=1))
