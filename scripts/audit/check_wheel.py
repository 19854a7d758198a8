"""Builds a wheel from the files that git would publish, and uses it away from the checkout."""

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


def main(scratch: Path) -> int:
    # Building from a copy exposes a needed file that .gitignore swallows.
    source, unpacked = scratch / "source", scratch / "unpacked"
    for name in releasable_files(ROOT):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    environment = os.environ | {WHEEL_VARIABLE: str(pinned_wheel(ROOT, read_pin(ROOT)).resolve())}
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(scratch), str(source)]
    built = subprocess.run(build, env=environment, cwd=scratch, capture_output=True, text=True)
    if built.returncode:
        print(built.stdout, built.stderr, file=sys.stderr)
        return built.returncode

    [wheel] = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    print(f"Built {wheel.name} from the source archive.", flush=True)
    return subprocess.run([sys.executable, "-c", USE_THE_WHEEL, unpacked], cwd=unpacked).returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder).resolve()))
