"""The manual's links lead somewhere, and the commands, flags and settings that it names exist."""

import re
from collections import Counter
from fnmatch import fnmatchcase

import typer

from c3.cli.main import COMMANDS, app
from c3.tasks.settings import trainer_flags
from openrlhf.cli.legacy_flags import REMOVED, RENAMED, SWITCHES
from openrlhf.settings.catalog import ENTRIES
from support.markdown import ROOT, blocks, prose

MANUAL = sorted([ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")])
TRAINER = "openrlhf.cli.train_ppo_ray"
TRAINER_FLAGS = {
    *(flag for action in trainer_flags().actions.values() for flag in action.option_strings),
    *(f"--{name}" for name in (*RENAMED, *SWITCHES, *REMOVED, "help")),
}
OTHER_TOOLS_FLAGS = "--cpus-per-task --index-url --mem --network --security-opt --signal --time --working-dir".split()
SECTIONS = {name.partition(".")[0] for name in ENTRIES if "." in name}
FLAG = re.compile(r"(?<![\w-])--[a-z][\w.-]*\w|(?<![\w-])--[a-z]\b")


def anchors(markdown):
    """As GitHub makes them from headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(markdown), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def links(markdown):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(markdown)))
    return [target for target in targets if "://" not in target]


def broken_links(page):
    for link in links(page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def code_lines(markdown):
    """Each span of inline code, and each line of a shell block."""
    yield from (" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(markdown)))
    for block in blocks(markdown):
        if block.language in ("sh", "bash"):
            yield from (line.partition(" #")[0] for line in block.text.replace("\\\n", " ").splitlines())


def c3_flags(words):
    """The flags of the command that these words start with, or None if there is no such command."""
    command = typer.main.get_command(app)
    while words and words[0].isalpha() and words[0].islower() and hasattr(command, "get_command"):
        command, words = command.get_command(None, words[0]), words[1:]
    return command and {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}


def is_setting(name):
    """A setting, a section of them, or a pattern such as `algo.kl.*`."""
    return any(fnmatchcase(flag, f"--{name}") or flag.startswith(f"--{name}.") for flag in TRAINER_FLAGS)


def unknown_names(page):
    for line in code_lines(page.read_text()):
        if TRAINER in line:
            yield from set(FLAG.findall(line.partition(TRAINER)[2])) - TRAINER_FLAGS
        elif command := re.search(r"(?:^|[ /])c3 ([a-z].*)", line):
            own, _, passed_on = command[1].partition(" -- ")
            if (flags := c3_flags(own.split())) is None:
                yield line
            else:
                # c3 sweep takes the trainer's flags too.
                yield from set(FLAG.findall(own)) - flags - (TRAINER_FLAGS if own.startswith("sweep") else set())
                yield from set(FLAG.findall(passed_on)) - TRAINER_FLAGS
        elif setting := re.match(r"(?:--)?(\w+)(\.[a-z_.*]+)(?:$|[: =])", line):
            name = setting[1] + setting[2]
            if setting[1] in SECTIONS and not is_setting(name) and not is_other_name(name):
                yield name


def is_other_name(name):
    """A file such as `reward.py`, or a module of c3, whose names look like those of settings."""
    package = ROOT.joinpath(*name.split(".")[:2])
    return (
        name.endswith((".py", ".log", ".sbatch", ".parquet")) or package.is_dir() or package.with_suffix(".py").exists()
    )


def assert_none(find, pages):
    faults = [f"{page.relative_to(ROOT)}: {fault}" for page in pages for fault in find(page)]
    assert not faults, "\n".join(faults)


def test_every_link_and_anchor_resolves():
    assert_none(broken_links, {*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("rewards/*.md")})


def test_every_command_flag_and_setting_exists():
    assert_none(unknown_names, MANUAL)


def test_a_flag_that_stands_alone_belongs_to_a_command_or_a_script():
    scripts = [file for folder in ("benchmarks", "scripts") for file in ROOT.glob(f"{folder}/**/*.py")]
    known = TRAINER_FLAGS.union(
        OTHER_TOOLS_FLAGS,
        *(c3_flags([name]) for name in COMMANDS),
        *(FLAG.findall(file.read_text()) for file in scripts),
    )
    assert_none(lambda page: {m[0] for line in code_lines(page.read_text()) if (m := FLAG.match(line))} - known, MANUAL)


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links((ROOT / "README.md").read_text())}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()


def test_the_page_on_rewards_names_every_reward_setting():
    elsewhere = {"reward.workers", "reward.runtime_env", "reward.patience"}  # These say where verifiers run.
    wanted = {name for name, entry in ENTRIES.items() if name.startswith("reward.") and not entry.usage.refused}
    assert wanted - elsewhere - set(code_lines((ROOT / "docs" / "rewards.md").read_text())) == set()


def test_mistakes_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `c3` page\n[a](#a-c3-page) [b](#gone) [c](gone.md) `c3 gone` `c3 data gone` `c3 probe --gone`\n"
        f"`reward.gone: 1` `reward.clip_range`\n```sh\npython -m {TRAINER} --task demo \\\n  --max_stepz 1\n```\n"
    )
    assert list(broken_links(page)) == ["#gone", "gone.md"]
    assert list(unknown_names(page)) == ["c3 gone", "c3 data gone", "--gone", "reward.gone", "--max_stepz"]
