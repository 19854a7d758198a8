"""The gate fails for the stated reason alone, on a copy of the real fork. CI runs it on the unbroken one."""

import shutil
import sys

import pytest

from scan_files import findings
from support.fork_checkout import ROOT, Checkout, commit_all

# Put together here, so that this file passes the scan.
KEY = "hf_" + "Ab3" * 12


@pytest.fixture(scope="module")
def sound_tree(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("sound"), (".gitignore", "openrlhf/", "patches/", "scripts/audit/"))
    checkout.audit("--vendor")
    checkout.audit()
    commit_all(checkout.root)
    return checkout.root


@pytest.fixture
def checkout(sound_tree, tmp_path):
    return Checkout(shutil.copytree(sound_tree, tmp_path / "copy"), prefixes=())


def failed_steps(output):
    return [line.partition(": ")[2] for line in output.splitlines() if line.startswith("Release gate failed")]


def test_a_stray_edit_of_the_vendored_tree_fails(checkout):
    checkout.replace("openrlhf_upstream/models/loss.py", "import", "import ")
    output = checkout.gate(status=1)
    assert "openrlhf_upstream/models/loss.py differs" in output
    assert failed_steps(output) == ["the fork matches its document"]


def test_a_stale_document_fails(checkout):
    checkout.write("openrlhf/new.py", '"""A module that the document does not know."""\n')
    output = checkout.gate(status=1)
    assert "CHANGES_FROM_OPENRLHF.md is stale" in output
    assert failed_steps(output) == ["the fork matches its document"]


def test_a_new_use_of_a_private_name_fails(checkout):
    checkout.write("c3/planted.py", "from ray._private import worker\n")  # Nothing else of `c3` is in the document.
    assert failed_steps(checkout.gate(status=1)) == ["the fork matches its document"]


def test_a_planted_key_fails_and_is_not_printed(checkout):
    checkout.write("notes.txt", f"first\nexport HF={KEY}\n")
    output = checkout.gate(status=1)
    assert "notes.txt, line 2: looks like a Hugging Face token" in output and KEY not in output
    assert failed_steps(output) == ["no secrets, private paths, weights or large files"]


def test_a_broken_shell_script_fails(checkout):
    checkout.write("scripts/job.sbatch", "#!/bin/bash\nif true; then\n")
    assert failed_steps(checkout.gate(status=1)) == ["shell syntax"]


def test_a_task_that_does_not_load_fails(checkout):
    checkout.write("configs/tasks/typo.yaml", "enviroment: {}\n")
    output = checkout.gate(status=1)
    assert "typo.yaml" in output
    assert failed_steps(output) == ["every shipped task loads"]


@pytest.mark.slow
def test_a_module_that_git_ignores_fails_the_wheel_check(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.write(".gitignore", (ROOT / ".gitignore").read_text() + "_lazy.py\n")
    commit_all(tmp_path)
    assert "openrlhf._lazy" in checkout.run(sys.executable, "scripts/audit/check_wheel.py", status=1)


@pytest.mark.parametrize(
    ("name", "pieces", "kind"),
    [
        ("a.pem", ["-----BEGIN OPENSSH ", "PRIVATE KEY-----"], "private key"),
        ("a.env", ["AKIA", "A1" * 8], "AWS"),
        ("a.sh", ["ghp_", "a1" * 18], "GitHub"),
        ("a.py", ["sk-", "proj-", "a1" * 20], "model provider"),
        ("a.py", ["e2b_", "a1" * 20], "sandbox provider"),
        ("a.sh", ["--logger.wandb.key ", "a1" * 20], "W&B"),
        ("a.yaml", ["api_key: '", "Zq9" * 10, "'"], "assigned"),
        ("a.cfg", ["https://me:", "Zq9" * 10, "@example.com"], "password"),
        ("a.yaml", ["path: /home", "/someone/data.jsonl"], "private path"),
        ("model.safetensors", [], "weights"),
        ("data.jsonl", ["x" * (2**20 + 1)], "over the limit"),
    ],
)
def test_the_scan_names_what_it_finds(tmp_path, name, pieces, kind):
    (tmp_path / name).write_text("".join(pieces))
    [finding] = findings(tmp_path, name)
    assert kind in finding


def test_the_scan_passes_names_of_keys_hashes_and_exempt_lines(tmp_path):
    lines = ['api_key = os.environ["E2B_API_KEY"]', f"sha256 = '{'a1' * 32}'", f"{KEY}  # release-scan: allow"]
    (tmp_path / "a.py").write_text("\n".join(lines))
    assert not list(findings(tmp_path, "a.py"))
