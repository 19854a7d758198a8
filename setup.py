"""The build step that vendors OpenRLHF and packs the shipped configs. The rest is in pyproject.toml."""

import json
import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "scripts" / "audit"))

# The rest of `fork` needs Python 3.11. It is imported late, so that pip reads the metadata and refuses an older one.
from fork import ForkError  # noqa: E402


class BuildWithUpstream(build_py):
    """A wheel gets the pin plus the patches, whatever the checkout's vendored tree holds."""

    def run(self) -> None:
        from fork.git import build_info
        from fork.vendor import PACKAGE, Fork, write_tree

        if self.editable_mode:
            return
        target = Path(self.build_lib)
        # setuptools would pack what an earlier build left here.
        for package in ("c3", "openrlhf"):
            shutil.rmtree(target / package, ignore_errors=True)
        super().run()
        write_tree(target / PACKAGE, Fork.load(ROOT).tree() | {"build_info.json": json.dumps(build_info(ROOT))})
        shutil.copytree(ROOT / "configs", target / "c3" / "configs", ignore=shutil.ignore_patterns("__pycache__"))


class EditableWithUpstream(editable_wheel):
    """Vendors here, since setuptools turns a failure of `build_py` into a warning during an editable install."""

    def run(self) -> None:
        from fork.vendor import Fork, vendor_checkout

        vendor_checkout(Fork.load(ROOT))
        super().run()


try:
    setup(cmdclass={"build_py": BuildWithUpstream, "editable_wheel": EditableWithUpstream})
except ForkError as error:
    sys.exit(f"error: {error}")
