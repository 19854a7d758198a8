"""Packs the checkout's `c3` and its shipped configs, which lie outside this folder. The rest is in pyproject.toml."""

import shutil
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# A source archive holds the sources itself.
ROOT = HERE if (HERE / "PKG-INFO").exists() else HERE.parent


def copy(name: str, target: Path) -> None:
    if not (ROOT / name).is_dir():
        sys.exit(f"error: {ROOT / name} is missing. This folder installs only from within a whole checkout.")
    shutil.rmtree(target, ignore_errors=True)  # An earlier build may have left files that are gone now.
    shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__"))


class WithModules(Distribution):
    def has_pure_modules(self) -> bool:
        return True


class Build(build_py):
    def run(self) -> None:
        copy("c3", Path(self.build_lib, "c3"))
        copy("configs", Path(self.build_lib, "c3", "configs"))


class SourceArchive(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for name in ("c3", "configs"):
            copy(name, Path(base_dir, name))


class NotEditable(editable_wheel):
    def run(self) -> None:
        sys.exit("error: an editable install would put our `openrlhf` on the path too. Leave out --editable.")


setup(distclass=WithModules, cmdclass={"build_py": Build, "sdist": SourceArchive, "editable_wheel": NotEditable})
