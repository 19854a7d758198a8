"""`c3 diagnose`: how well a run's credit matches what each message really earns."""

from __future__ import annotations

import contextlib
import itertools
import sys
import tempfile
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def diagnose(
    run: Annotated[str, typer.Argument(metavar="RUN[@STEP]", help="A run folder, with @STEP or @best if wanted.")],
    questions: Annotated[int, typer.Option(min=1, help="How many to take from the eval suites.")] = 50,
    candidates: Annotated[int, typer.Option(min=2, help="Messages sampled from each frozen context.")] = 8,
    replays: Annotated[int, typer.Option(min=2, help="Independent episodes from each candidate.")] = 4,
    seed: Annotated[int, typer.Option(help="Seeds the sampling.")] = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: a file in RUN.")] = None,
) -> None:
    """Measure the credit of each role or turn by replays, and advise an algorithm and a fan-out."""
    from c3.cli.task_questions import load_questions, open_scorer
    from c3.evaluation.advice import advise
    from c3.evaluation.display import print_roles
    from c3.evaluation.folder import write_versioned
    from c3.evaluation.models import find_run, load_critic
    from c3.evaluation.replay import Replayer
    from c3.evaluation.standalone import LocalModel
    from c3.mas.sampler import Sampling
    from c3.report.run import read_description
    from c3.reproduce.replay import replay_flags
    from c3.tasks.loading import load_task
    from c3.tasks.reward_settings import RewardSettings
    from c3.tasks.settings import resolve_args
    from c3.training.episode_services import EpisodeServices, task_team
    from c3.training.method import settle_method

    subject = find_run(run)
    saved = read_description(subject.run_dir)
    default = "diagnostics.json" if subject.final else f"diagnostics_step_{subject.step:06d}.json"
    output = (output or subject.run_dir / default).resolve()
    if output.is_dir() or not output.parent.is_dir():
        raise InputError("--output must name a file in a folder that exists", file=output)
    with contextlib.ExitStack() as stack:
        if Path(saved["working_directory"]).is_dir():
            stack.enter_context(contextlib.chdir(saved["working_directory"]))
        flags = replay_flags(saved, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        task = load_task(flags[flags.index("--task") + 1])
        args = resolve_args(task, flags)
        team = task_team(task, args)
        algorithm = settle_method(args, team).algorithm
        if algorithm in ("gae", "reinforce", "flash_reinforce"):
            raise InputError(f"{algorithm} compares no samples within a context, so it has no such credit", file=run)
        rollout = args.rollout
        sampling = Sampling(rollout.max_new_tokens, rollout.temperature, rollout.top_p, rollout.top_k)
        rewards = RewardSettings.of(args)
        data = load_questions(task, rewards, train=not (task.environment.eval_suites or args.eval.dataset))
        model = LocalModel(str(subject), team, args.data.max_len, None, args.trust_remote_code)
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*(data.eval or data.train).values()))
        services = stack.enter_context(contextlib.closing(EpisodeServices(task, args, team)))
        fitting = (each for each in in_turn if each and model.fits(each, sampling, services.environments))
        opened = services.open(repeatable=True)
        chosen = list(itertools.islice((each for each in fitting if opened.fit(each, team, sampling)), questions))
        if not chosen:
            raise InputError("no question leaves room for its response within data.max_len", file=task.path)
        scorer = stack.enter_context(open_scorer(rewards, chosen))
        critic = load_critic(subject, args) if algorithm == "mappo" else None
        if algorithm == "mappo" and critic is None:
            print("note: MAPPO's fidelity needs its critic; train with --critic.save_value_network", file=sys.stderr)
        sampler = model.sampler(stack)
        replayer = Replayer(team, sampler, scorer, sampling, algorithm, candidates, replays, seed, critic, opened)
        roles, evidence = replayer.diagnose(chosen), replayer.evidence(chosen)

    components = evidence.components()
    for (name, _), signal, tokens in zip(team.decisions, components.signal, components.tokens, strict=True):
        if name in roles:
            roles[name] |= {"signal": signal if any(evidence.remaining) else None, "tokens": tokens}
    advice = advise(evidence, team, max(rollout.n_samples_per_prompt, 2))
    sizes = {"questions": len(chosen), "candidates": candidates, "replays": replays, "seed": seed}
    print_roles(roles)
    write_versioned(
        output, {"algorithm": algorithm, "step": subject.step, **sizes, "roles": roles, "advice": asdict(advice)}
    )
    print(f"The figures are in {output}")
    flags = [f"--{name} {value}" for name, value in advice.settings.items()]
    print(f"\nAdvice: {' '.join(flags) or 'none'}\n{textwrap.fill(advice.reason, 100, break_on_hyphens=False)}")
