"""The audit finds each way of leaning on a private name, and passes over our own."""

import importlib.util
import subprocess
from pathlib import Path

import pytest

from fork.private_names import UPSTREAM, find_uses, read_hints
from support.fork_checkout import ROOT

THEIRS = {"loop.py": "class Base:\n    def _save(self): self._steps = 0\nclass Trainer(Base): ...\ndef _load(): ..."}
HINTS = '[deepspeed]\nowns = ["_flat", "step"]\ninternal = ["ds_id"]\n[ray]\ninternal = ["__ray_actor_class__"]\n'
NEIGHBOUR = "from openrlhf.loop import Trainer\nclass Middle(Trainer):\n    def _ours(self): ...\n"


def planted(tmp_path, source):
    files = {"patches/private_names.toml": HINTS, "openrlhf/_own.py": NEIGHBOUR, "c3/planted.py": source}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    found = find_uses(tmp_path, THEIRS)
    assert all(paths == {"c3/planted.py"} for paths in found.values())
    return {" ".join(use) for use in found}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import torch\ntorch._C._nn.gelu(x)", "torch torch._C._nn.gelu read"),
        ("import torch._dynamo", "torch torch._dynamo imported"),
        ("def f():\n    from ray._private import node as n\n    n.Node()", "ray ray._private.node.Node read"),
        ("import importlib\nimportlib.import_module('ray._raylet')", "ray ray._raylet imported"),
        ("from openrlhf.loop import _load", "openrlhf openrlhf.loop._load imported"),
        ("engine.optimizer._flat = 1", "deepspeed _flat set"),
        ("getattr(weight, 'ds_id', None)", "deepspeed ds_id read"),
        ("hasattr(trainer, '_steps')", "openrlhf _steps read"),
        ("setattr(thing, '_new', 1)", "unattributed _new set"),
        ("thing.__ray_ready__()", "unattributed __ray_ready__ read"),
        ("optimizer.step = lambda: None", "deepspeed step replaced"),
        ("import peft\npeft.utils.LIMIT = 3", "peft peft.utils.LIMIT replaced"),
        ("import ray\nfrom unittest import mock\nmock.patch.object(ray, 'init')", "ray ray.init replaced"),
        ("from unittest.mock import patch\npatch('vllm.envs.X', 1)", "vllm vllm.envs.X replaced"),
        ("class Mixin:\n    def run(self): self._save()", "openrlhf _save read"),
        ("from openrlhf._own import Middle\nclass A(Middle):\n    def _save(self): ...", "openrlhf _save overridden"),
        ("from openrlhf.loop import Base\nclass A(Base):\n    def f(self): self._steps = 1", "openrlhf _steps set"),
        ("import torch\nclass A(torch.nn.Module):\n    def _apply(self): ...", "torch _apply overridden"),
        ("import torch\nclass A(torch.nn.Module):\n    def _apply(s): super()._apply()", "torch _apply overridden"),
    ],
)
def test_a_planted_use_is_found(tmp_path, source, expected):
    assert planted(tmp_path, source) == {expected}


def test_an_override_is_found_through_a_ray_actor(tmp_path):
    source = "from openrlhf.loop import Trainer\nclass A(Trainer.__ray_actor_class__):\n    def _save(self): ..."
    assert planted(tmp_path, source) == {"openrlhf _save overridden", "ray __ray_actor_class__ read"}


@pytest.mark.parametrize(
    "source",
    [
        "import os\nos._exit(0)\npair._replace(a=1).__class__",
        "from openrlhf._own import Middle\nMiddle()._ours()",
        "import torch\nclass A(torch.nn.Module):\n    def _own(self): ...\n    def forward(self): self._own()",
        "class A:\n    _limit = 1\n    def f(self, other): self._key = other._key + self._limit",
        "from openrlhf.loop import Trainer\nTrainer().fit(); optimizer.step(); text = 'torch._C'",
        "import ray\ndef f(ray):\n    ray.length = 1",
    ],
)
def test_our_own_and_public_names_are_not_listed(tmp_path, source):
    assert planted(tmp_path, source) == set()


@pytest.mark.parametrize("library", sorted(set(read_hints(ROOT).owners.values()) - {UPSTREAM}))
def test_a_library_still_has_the_names_that_we_attribute_to_it(library):
    spec = importlib.util.find_spec(library)
    if spec is None:
        pytest.skip(f"{library} is not installed")
    place = Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
    names = [name for name, owner in read_hints(ROOT).owners.items() if owner == library]
    grep = ["grep", "-rqwF", "--include=*.py"]
    assert [name for name in names if subprocess.run([*grep, name, place]).returncode] == []
