"""`c3 export`: a run's model as a folder to load, serve or publish."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN[@STEP]", help="A run folder, with @STEP or @best if wanted.")],
    out: Annotated[Path, typer.Option("--out", "--output", "-o", help="A folder that is new or empty.")],
    merge: Annotated[bool, typer.Option("--merge", help="Of a LoRA run: a whole model, not an adapter.")] = False,
    base_model: Annotated[
        str | None, typer.Option(help="The Hub id to give as the starting model, if the run used a local copy.")
    ] = None,
    trust_remote_code: Annotated[bool, typer.Option("--trust-remote-code", help="Run the model's own code.")] = False,
) -> None:
    """Write a run's final model or a checkpoint as a transformers folder or an adapter, with a model card."""
    from c3.export.folder import export_model
    from openrlhf.run_folder.saved_models import find_saved
    from openrlhf.utils.errors import UsageError

    try:
        saved = find_saved(run)
        kind = export_model(saved, out.expanduser(), merge, base_model, trust_remote_code)
    except UsageError as error:
        raise InputError(str(error)) from None
    print(f"The {kind} of step {saved.step} is in {out}")
