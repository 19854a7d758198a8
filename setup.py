"""The build step that vendors OpenRLHF and packs the shipped configs. The rest is in pyproject.toml."""

import json
import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

# pip can download gigabytes of dependencies before it looks at `requires-python`.
if not (3, 11) <= sys.version_info < (3, 13):
    sys.exit("error: openrlhf-c3 needs Python 3.11 or 3.12.")

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "scripts" / "audit"))

from fork import ForkError  # noqa: E402
from fork.git import build_info  # noqa: E402
from fork.vendor import PACKAGE, Fork, vendor_checkout, write_tree  # noqa: E402


class BuildWithUpstream(build_py):
    """A wheel gets the pin plus the patches, whatever the checkout's vendored tree holds."""

    def run(self) -> None:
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
        vendor_checkout(Fork.load(ROOT))
        super().run()


try:
    setup(cmdclass={"build_py": BuildWithUpstream, "editable_wheel": EditableWithUpstream})
except ForkError as error:
    sys.exit(f"error: {error}")
