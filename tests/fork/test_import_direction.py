"""Which package may import which, and that the project declares what it imports."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.fork_checkout import ROOT

LIGHT = [
    "c3/credit",
    "c3/data",
    "c3/environments",
    "c3/tasks",
    "c3/mas",
    "c3/probe",
    "c3/processes",
    "c3/rewards",
    "c3/sandbox",
    "c3/services",
    "c3/verifiers",
    "openrlhf/cli/train_ppo_ray.py",
    "openrlhf/trainer/ppo_utils/__init__.py",
    "openrlhf/utils/__init__.py",
]

IMPORT_WITHOUT_HEAVY_PACKAGES = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
    if heavy := {"torch", "deepspeed", "vllm"} & sys.modules.keys():
        sys.exit(f"{name} imports {sorted(heavy)}")
"""


def sources(place):
    paths = sorted((ROOT / place).rglob("*.py")) if (ROOT / place).is_dir() else [ROOT / place]
    return [path.relative_to(ROOT) for path in paths]


def imports(path):
    """Every absolute import of a file, those inside functions too."""
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # in upstream's math grader
@pytest.mark.parametrize(
    ("place", "forbidden"),
    [
        ("openrlhf", "c3|openrlhf_upstream"),
        ("openrlhf_upstream", "c3|openrlhf_upstream"),
        ("c3", "openrlhf_upstream"),
        ("c3/processes", r"c3\.(?!errors|processes)\w+|openrlhf"),
        ("c3/services", r"c3\.(?!errors|services)\w+|openrlhf"),
        ("c3/sandbox", r"c3\.(?!errors|install|processes|services|sandbox)\w+|openrlhf"),
        ("c3/verifiers", "c3.rewards|c3.mas|c3.credit|c3.training|c3.evaluation|c3.probe|openrlhf"),
        ("c3/rewards", "c3.mas|c3.credit|c3.training|c3.evaluation|c3.probe|openrlhf"),
        ("c3/probe", "c3.mas|c3.credit|c3.training|c3.evaluation|openrlhf|ray"),
    ],
)
def test_imports_point_one_way(place, forbidden):
    paths = [path for path in sources(place) if path.as_posix() != "openrlhf/cli/train_ppo_ray.py"]
    assert paths
    assert not [f"{path}: {name}" for path in paths for name in imports(path) if re.match(rf"({forbidden})\b", name)]


def test_light_packages_import_without_torch():
    paths = [path for place in LIGHT for path in sources(place) if path.stem != "__main__"]
    modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths]
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_WITHOUT_HEAVY_PACKAGES, *modules], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_rewards_import_where_the_trainer_is_missing():
    modules = [".".join(path.with_suffix("").parts) for path in sources("c3/rewards") if path.stem != "__init__"]
    code = f"import sys; sys.modules['openrlhf'] = None; import {', '.join(modules)}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [need for name, needs in project["optional-dependencies"].items() if name != "dev" for need in needs]
    declared = {canonicalize_name(Requirement(need).name) for need in [*project["dependencies"], *extras]}
    providers = metadata.packages_distributions()
    undeclared = {
        f"{path}: {package}"
        for path in [*sources("c3"), *sources("openrlhf")]
        for package in {name.partition(".")[0] for name in imports(path)} - sys.stdlib_module_names - {"c3", "openrlhf"}
        if not declared & {canonicalize_name(name) for name in providers.get(package, [package])}
    }
    assert not undeclared
