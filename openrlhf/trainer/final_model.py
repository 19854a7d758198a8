"""Writes a run's `final/`, and sets it aside when the run is extended."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from openrlhf.run_folder.files import atomic_folder
from openrlhf.run_folder.saved_models import find_saved
from openrlhf.settings import Settings
from openrlhf.terminal.display import headline_figures
from openrlhf.utils.errors import RunError


def link_final(run_dir: Path, args: Settings) -> None:
    """`ckpt.output_dir` is a second name for `final/`. Like that, it is a folder only while the run is finished."""
    link = run_dir / Path(args.ckpt.output_dir).name
    if args.ckpt.output_dir != Settings().ckpt.output_dir and link.name != "final" and not link.is_symlink():
        link.symlink_to("final", target_is_directory=True)


def write_final(run_dir: Path, args: Settings, export: Callable[[Path], None]) -> None:
    try:
        with atomic_folder(run_dir / "final") as folder:
            export(folder)
        link_final(run_dir, args)
    except OSError as error:
        raise RunError(f"{run_dir / 'final'} could not be written: {error}. The same command resumes.") from error


def closing_lines(run_dir: Path, first: Mapping[str, float], last: Mapping[str, float]) -> Iterator[str]:
    """Given the first and the last row of metrics."""
    before = headline_figures(first)
    for label, after in headline_figures(last).items():
        if label in before:
            yield f"{label} {before[label]:.1%} before, {after:.1%} after {last['step']} steps"
    yield f"Finished. The model is in {run_dir / 'final'}"


def set_final_aside(run_dir: Path) -> Path:
    """A run with a `final/` counts as finished. Its metrics are kept too, since steps may be made again."""
    saved = find_saved(str(run_dir))
    for policy in saved.policies:
        saved.folder(policy, lasting=True)  # Links, by which RUN@STEP still names it.
    target = run_dir / "finals" / f"step_{saved.step:06d}"
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(run_dir / "metrics.jsonl", target.with_suffix(".metrics.jsonl"))
    if target.exists():  # Filtering left an earlier extension no further step.
        shutil.rmtree(target)
    return (run_dir / "final").rename(target)
