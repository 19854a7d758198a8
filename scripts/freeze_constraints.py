"""Rewrites constraints.txt: one version of each package, under which the project's extras install together.

It resolves with uv from the packages' metadata, so it covers vLLM and CUDA's libraries without installing them.
A version stays as it is unless a requirement rules it out, so delete a line to move that package to its newest.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "constraints.txt"
HEADER = "# Versions under which all extras install together, vLLM too. `make constraints` rewrites this file.\n"
PYTHONS = ("3.11", "3.12")
PLATFORM = "x86_64-manylinux_2_34"
MAX_ROUNDS = 3

Pins = dict[str, str]


def parse(text: str) -> Pins:
    lines = (line.partition("==") for line in text.splitlines() if not line.startswith("#"))
    return {name: version for name, _, version in lines if version}


def render(pins: Pins) -> str:
    return HEADER + "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def resolve(python: str, preferred: Pins) -> Pins:
    with tempfile.TemporaryDirectory() as folder:
        # uv prefers the versions that it finds in its output file.
        output = Path(folder) / "pins.txt"
        output.write_text(render(preferred))
        command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-annotate", "--no-header"]
        command += ["--all-extras", "--python-version", python, "--python-platform", PLATFORM]
        command += ["--output-file", str(output), "pyproject.toml"]
        if subprocess.run(command, cwd=ROOT).returncode:
            sys.exit(f"The extras could not be resolved for Python {python}.")
        return parse(output.read_text())


def settle(pins: Pins) -> Pins:
    """A version that one Python moves is offered to the others, until all of them accept the same set."""
    for _ in range(MAX_ROUNDS):
        results: list[Pins] = []
        for python in PYTHONS:
            results.append(resolve(python, pins))
            pins = pins | results[-1]
        if all(result.items() <= pins.items() for result in results):
            return {name: pins[name] for result in results for name in result}
    disputed = sorted({name for result in results for name in result if result[name] != pins[name]})
    sys.exit(f"No version of {', '.join(disputed)} suits Python {' and '.join(PYTHONS)} alike.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the file would change")
    check = parser.parse_args().check
    old = parse(CONSTRAINTS.read_text())
    new = settle(old)
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            print(f"{name}: {old.get(name, 'not listed')} -> {new.get(name, 'not needed')}")
    if not check:
        CONSTRAINTS.write_text(render(new))
    elif new != old:
        sys.exit("constraints.txt does not fit pyproject.toml. Run `make constraints`.")


if __name__ == "__main__":
    main()
