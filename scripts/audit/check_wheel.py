"""Builds both wheels from the files that git would publish, and uses them away from the checkout."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from fork.git import releasable_files
from fork.upstream import WHEEL_VARIABLE, pinned_wheel, read_pin

ROOT = Path(__file__).resolve().parents[2]

USE_THE_WHEEL = """
import sys
import openrlhf.cli.train_ppo_ray
import openrlhf.cli.upstream_train_ppo_ray
import openrlhf.trainer.ppo_trainer
import openrlhf.trainer.ppo_trainer_plugins
from c3.tasks.loading import load_task

used = [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] in ("c3", "openrlhf")]
used.append(str(load_task("demo").path))
outside = [path for path in used if path and not path.startswith(sys.argv[1])]
sys.exit(f"not taken from the wheel: {outside}" if outside else 0)
"""

USE_THE_REWARDS = """
import sys
sys.modules |= dict.fromkeys(["openrlhf", "openrlhf_upstream", "ray", "torch"])
from c3.cli.main import app
app(["probe", "--task", "demo", "--rows", "1", "--workers", "1"])
"""


def build(project: Path, unpacked: Path) -> None:
    """Unpacks a wheel that is built from the project's source archive."""
    out = unpacked.with_suffix(".dist")
    environment = os.environ | {WHEEL_VARIABLE: str(pinned_wheel(ROOT, read_pin(ROOT)).resolve())}
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(out), str(project)]
    built = subprocess.run(command, env=environment, cwd=out.parent, capture_output=True, text=True)
    if built.returncode:
        sys.exit(built.stdout + built.stderr)
    [wheel] = out.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    print(f"Built {wheel.name} from the source archive.", flush=True)


def packages(unpacked: Path) -> dict[Path, bytes]:
    files = (path.relative_to(unpacked) for path in unpacked.rglob("*") if path.is_file())
    kept = (name for name in files if not name.parts[0].endswith(".dist-info") and "__pycache__" not in name.parts)
    return {name: (unpacked / name).read_bytes() for name in kept}


def main(scratch: Path) -> int:
    # Building from a copy exposes a needed file that .gitignore swallows.
    source, trainer, rewards = scratch / "source", scratch / "trainer", scratch / "rewards"
    for name in releasable_files(ROOT):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    build(source, trainer)
    if status := subprocess.run([sys.executable, "-c", USE_THE_WHEEL, trainer], cwd=trainer).returncode:
        return status
    build(source / "rewards", rewards)
    # Where both are installed they share these files, and `openrlhf` must stay free for stock OpenRLHF.
    if packages(rewards) != {name: data for name, data in packages(trainer).items() if name.parts[0] == "c3"}:
        sys.exit("The rewards' wheel must hold the trainer's package `c3`, byte for byte, and no other package.")
    probed = subprocess.run([sys.executable, "-c", USE_THE_REWARDS], cwd=rewards, capture_output=True, text=True)
    if probed.returncode:
        print(probed.stdout, probed.stderr, file=sys.stderr)
    return probed.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder).resolve()))
