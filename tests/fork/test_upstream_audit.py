"""The audit script, run as a user runs it, on a small made-up upstream."""

import pytest

from fork.upstream import WHEEL_VARIABLE, digest
from support.fork_checkout import Checkout, commit_all, write_wheel

LOOP = "".join(f"step_{number} = {number}\n" for number in range(1, 21))
UPSTREAM = {"__init__.py": "", "loop.py": LOOP, "main.py": "run = 1\n", "sft.py": "x = 1\n", "models/__init__.py": ""}
SUBSET = """format = 1
[[remove]]
reason = "Unused."
files = ["sft.py"]
[[rename]]
reason = "Ours has the name."
file = "main.py"
to = "upstream_main.py"
"""
VENDORED_LOOP = "openrlhf_upstream/loop.py"
COMMIT = "1" * 40


@pytest.fixture
def checkout(tmp_path):
    """One patch, 0001-hook, changes line 10 of loop.py."""
    checkout = Checkout(tmp_path / "fork", ("scripts/audit/",))
    del checkout.environment[WHEEL_VARIABLE]
    (checkout.root / ".upstream").mkdir()
    wheel = write_wheel(checkout.root / ".upstream/openrlhf-1.0-py3-none-any.whl", UPSTREAM)
    pin = f'release = "1.0"\ncommit = "{COMMIT}"\nwheel = "{wheel.name}"\nsha256 = "{digest(wheel.read_bytes())}"\n'
    checkout.write("patches/pin.toml", f"format = 1\n{pin}")
    checkout.write("patches/subset.toml", SUBSET)
    checkout.write("patches/BEHAVIOUR.md", "- It runs on a CPU.\n")
    hook = "Format: 1\nBase: 1.0\nReason: Opens a hook.\n\n--- loop.py\n@@ -10,1 @@\n+step_10 = hook()\n"
    checkout.write("patches/0001-hook.patch", hook)
    checkout.write("openrlhf/main.py", '"""Our launcher."""\n')
    checkout.audit("--vendor")
    checkout.audit()
    return checkout


def release(tmp_path, changes):
    files = {name: text for name, text in (UPSTREAM | changes).items() if text is not None}
    return write_wheel(tmp_path / "openrlhf-2.0-py3-none-any.whl", files)


def test_the_document_lists_a_private_name_with_the_files_that_use_it(checkout):
    checkout.write("c3/planted.py", "from ray._private import worker\n")
    checkout.audit()
    assert "| ray | `ray._private.worker` | imported | `c3/planted.py` |" in checkout.read("CHANGES_FROM_OPENRLHF.md")


def test_the_document_gives_hash_line_counts_and_reason(checkout):
    document = checkout.read("CHANGES_FROM_OPENRLHF.md")
    patched = LOOP.replace("step_10 = 10", "step_10 = hook()")
    assert f"| `loop.py` | `{digest(LOOP)[:12]}` | `{digest(patched)[:12]}` | 1 | 1 | [0001-hook]" in document
    assert f"| `sft.py` | `{digest(UPSTREAM['sft.py'])[:12]}` | 1 | Unused. |" in document
    for fact in (
        COMMIT,
        "Opens a hook.",
        "| 1 | Our launcher. |",
        "Ours has the name.",
        "It runs on a CPU.",
        "**1 lines**",
    ):
        assert fact in document
    assert checkout.read(VENDORED_LOOP).startswith(patched + "# Modified by")
    assert not (checkout.root / "openrlhf_upstream/sft.py").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("patches/0001-hook.patch", "Opens a hook.", "", "0001-hook.patch gives no reason"),
        ("patches/subset.toml", "Unused.", "", "no reason for sft.py"),
        ("openrlhf/main.py", '"""Our launcher."""', "x = 1", "openrlhf/main.py gives no reason"),
        ("patches/0001-hook.patch", "Base: 1.0", "Base: 0.9", "written for 0.9"),
        ("patches/0001-hook.patch", "-10,1", "-20,2", "past the end"),
        ("patches/0001-hook.patch", "+step", "@@ -9,2 @@\n+step", "two hunks change line 10"),
        ("patches/0001-hook.patch", "+step", "-step", "0001-hook.patch, line 7"),
        ("patches/0001-hook.patch", "loop.py", "sft.py", "not vendored: sft.py"),
        ("patches/subset.toml", "sft.py", "dpo.py", "lacks: dpo.py"),
        ("patches/pin.toml", 'sha256 = "', 'sha256 = "0', "not the pinned wheel"),
    ],
)
def test_regenerating_does_not_cure_a_wrong_record(checkout, name, old, new, message):
    checkout.replace(name, old, new)
    assert message in checkout.audit(status=1)
    assert message in checkout.audit("--check", status=1)


def test_check_finds_added_and_deleted_vendored_files_and_hidden_modules(checkout):
    checkout.write("openrlhf_upstream/extra.py", "")
    (checkout.root / "openrlhf_upstream/upstream_main.py").unlink()
    checkout.write("openrlhf/loop.py", '"""Clashes."""\n')
    checkout.write("openrlhf/models/ours.py", '"""Cannot be imported."""\n')
    output = checkout.audit("--check", status=1)
    for message in ("extra.py differs", "upstream_main.py differs", "openrlhf/loop.py hides", "must call extend_path"):
        assert message in output


def test_rebuilding_keeps_unsaved_edits_unless_told_otherwise(checkout):
    checkout.replace(VENDORED_LOOP, "step_3 = 3", "mine")
    assert "loop.py" in checkout.audit("--vendor", status=1)
    assert "mine" in checkout.read(VENDORED_LOOP)
    checkout.audit("--vendor", "--discard-edits")
    checkout.audit("--check")


def test_a_tree_that_is_merely_old_is_rebuilt(checkout):
    (checkout.root / "patches/0001-hook.patch").unlink()
    checkout.audit("--vendor")
    assert checkout.read(VENDORED_LOOP) == LOOP


def test_saving_named_files_quotes_no_upstream_line_and_leaves_other_edits(checkout):
    checkout.replace(VENDORED_LOOP, "step_11 = 11", "next_to_the_hook()")
    checkout.replace("openrlhf_upstream/upstream_main.py", "1", "2")
    assert "--reason" in checkout.audit("--save-patch", "device", status=1)
    checkout.audit("--save-patch", "device", "--reason", "Any device.", VENDORED_LOOP)
    assert checkout.read("patches/0002-device.patch") == (
        "Format: 1\nBase: 1.0\nReason: Any device.\n\n--- loop.py\n@@ -11,1 @@\n+next_to_the_hook()\n"
    )
    assert "upstream_main.py" in checkout.audit("--vendor", status=1)
    assert checkout.audit("--save-patch", "device") == "amended patches/0002-device.patch\n"
    checkout.audit()


def test_editing_a_patched_line_amends_its_patch_and_reverting_removes_it(checkout):
    checkout.replace(VENDORED_LOOP, "hook()", "hook(1)")
    assert checkout.audit("--save-patch", "other", "--reason", "Other.") == "amended patches/0001-hook.patch\n"
    checkout.replace(VENDORED_LOOP, "hook(1)", "10")
    assert "removed" in checkout.audit("--save-patch", "hook")
    assert not list(checkout.root.glob("patches/*.patch"))
    assert checkout.read(VENDORED_LOOP) == LOOP


def test_saving_never_undoes_a_patch_that_arrived_after_the_tree_was_built(checkout):
    checkout.replace(VENDORED_LOOP, "step_3 = 3", "mine")
    checkout.replace("patches/0001-hook.patch", "hook()", "pulled()")
    assert "changed after the tree was built" in checkout.audit("--save-patch", "hook", status=1)
    assert "pulled()" in checkout.read("patches/0001-hook.patch")


def test_the_full_diff_shows_modified_added_and_removed_files(checkout):
    diff = checkout.audit("--diff")
    assert "-step_10 = 10\n+step_10 = hook()\n" in diff
    assert "--- /dev/null\n+++ b/openrlhf/main.py\n" in diff
    assert "--- a/openrlhf/sft.py\n+++ /dev/null\n" in diff


@pytest.mark.parametrize(("extra", "status", "message"), [("", 0, "All 5 files"), ("more\n", 1, " in: loop.py")])
def test_comparing_with_a_clone_reads_the_pinned_commit(checkout, tmp_path, extra, status, message):
    clone = tmp_path / "clone"
    for name, text in (UPSTREAM | {"loop.py": LOOP + extra}).items():
        checkout.write(clone / "openrlhf" / name, text)
    commit = commit_all(clone)
    assert COMMIT in checkout.audit("--compare", clone, status=1)
    checkout.replace("patches/pin.toml", COMMIT, commit)
    checkout.write(clone / "openrlhf/main.py", "an uncommitted edit\n")
    output = checkout.audit("--compare", clone, status=status)
    assert message in output and "+step_10 = hook()" in output


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"loop.py": "import os\n" + LOOP, "new.py": ""}, 0, "new.py is new"),
        ({"loop.py": LOOP.replace("= 10", "= hook()")}, 0, "upstream made the same change"),
        ({"loop.py": "import os\n" + LOOP.replace("= 10", "= 0")}, 1, "0001-hook: loop.py, line 10 (now near 11)"),
        ({"loop.py": None}, 1, "0001-hook: loop.py is gone"),
        ({"sft.py": None}, 1, "subset.toml: sft.py is gone"),
    ],
)
def test_trying_a_release_names_conflicts_and_changes_nothing(checkout, tmp_path, changes, status, message):
    assert message in checkout.audit("--try-release", release(tmp_path, changes), status=status)
    checkout.audit("--check")


def test_rebasing_moves_the_pin_and_the_hunks(checkout, tmp_path):
    moved = "import os\nimport sys\n" + LOOP.replace("step_2 = 2\n", "")
    checkout.audit("--rebase", release(tmp_path, {"loop.py": moved}), "--commit", "2" * 40)
    assert checkout.read(VENDORED_LOOP).startswith(moved.replace("= 10", "= hook()"))
    checkout.audit()
    assert "OpenRLHF 2.0" in checkout.read("CHANGES_FROM_OPENRLHF.md")


def test_a_rebase_with_conflicts_fails_the_check_until_they_are_redone(checkout, tmp_path):
    wheel = release(tmp_path, {"loop.py": LOOP.replace("= 10", "= ten")})
    checkout.audit("--rebase", wheel, "--commit", "2" * 40, status=1)
    assert "+step_10 = hook()" in checkout.read("patches/0001-hook.rej")
    assert "0001-hook.rej" in checkout.audit(status=1)
    checkout.replace(VENDORED_LOOP, "= ten", "= hook(ten)")
    checkout.audit("--save-patch", "hook")
    (checkout.root / "patches/0001-hook.rej").unlink()
    checkout.audit()
