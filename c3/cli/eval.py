"""`c3 eval`: a model's scores on a task's eval suites."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from c3.errors import InputError, nearest

app = typer.Typer(add_completion=False)


@app.command()
def evaluate(
    task_file: Annotated[str, typer.Option("--task", help="A task file, or a shipped task's name.")],
    model: Annotated[
        str | None, typer.Option(help="A Hub id, a model folder, RUN[@STEP], or the endpoint's model name.")
    ] = None,
    endpoint: Annotated[str | None, typer.Option(help="An OpenAI-compatible base URL.")] = None,
    api_key_env: Annotated[str, typer.Option(help="The variable that holds the endpoint's key.")] = "OPENAI_API_KEY",
    concurrency: Annotated[int, typer.Option(min=1, help="Requests to the endpoint at once.")] = 16,
    omit: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A sampling field that the endpoint refuses; may be repeated."),
    ] = None,
    thinking_opened: Annotated[
        bool, typer.Option("--thinking-opened", help="The endpoint's chat template ends the prompt with <think>.")
    ] = False,
    alone: Annotated[bool, typer.Option("--alone", help="Ignore the task's roles: one agent answers.")] = False,
    dataset: Annotated[str | None, typer.Option(help="Data files to use instead of the task's suites.")] = None,
    suite: Annotated[list[str] | None, typer.Option(help="Only this suite; may be repeated.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first questions of each suite.")] = None,
    n: Annotated[int | None, typer.Option("--n", "-n", min=1, help="Above 1, samples per question for pass@k.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, help="Of those samples.")] = None,
    top_p: Annotated[float | None, typer.Option(min=1e-6, max=1, help="Sample within this much probability.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Sample among this many tokens; -1 is all.")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="For each message.")] = None,
    max_len: Annotated[int | None, typer.Option(min=2, help="Of prompt plus response.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the sampling. Default: the task's train.seed.")] = None,
    dtype: Annotated[Literal["bf16", "fp16", "fp32"] | None, typer.Option(help="Default: bf16 if native.")] = None,
    trust_remote_code: Annotated[bool, typer.Option("--trust-remote-code", help="Run the model's own code.")] = False,
    batch_size: Annotated[int, typer.Option(min=1, help="Questions between saves.")] = 64,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: a folder under evals/.")] = None,
) -> None:
    """Evaluate a model, alone or as a team. Unset options come from the task. Repeat the command to resume."""
    from c3.cli.task_questions import load_questions, open_scorer
    from c3.evaluation.display import print_metrics, progress_bar
    from c3.evaluation.endpoint import SAMPLING_FIELDS, Quirks
    from c3.evaluation.standalone import Evaluation, LocalModel, ServedModel
    from c3.mas.sampler import Sampling
    from c3.tasks.loading import load_task
    from c3.tasks.reward_settings import RewardSettings
    from c3.tasks.settings import resolve_args
    from c3.training.episode_services import EpisodeServices, task_team

    quirks = Quirks(tuple(sorted({name.replace("-", "_") for name in omit or ()})), thinking_opened)
    for unknown in (name for name in quirks.omit if name not in SAMPLING_FIELDS):
        raise InputError(f"--omit takes one of {', '.join(SAMPLING_FIELDS)}, not '{unknown}'")
    if quirks != Quirks() and not endpoint:
        raise InputError("--omit and --thinking-opened have no effect without --endpoint")
    task = load_task(task_file)
    args = resolve_args(task, [f"--eval.dataset={dataset}"] if dataset else [])
    team = task_team(task, args, alone=alone)
    if endpoint and any(role.chat and role.chat.template for role in team.roles):
        print("note: the endpoint applies its own chat template; start its server with the task's", file=sys.stderr)
    sampling = Sampling(
        max_new_tokens or args.rollout.max_new_tokens,
        args.eval.temperature if temperature is None else temperature,
        top_p or args.rollout.top_p,
        args.rollout.top_k if top_k is None else top_k,
    )
    n = n or args.eval.n_samples_per_prompt
    if n > 1 and sampling.temperature == 0 and "temperature" not in quirks.omit:
        raise InputError(f"{n} samples at temperature 0 would all be the same; give --temperature, or --n 1")

    rewards = RewardSettings.of(args)
    data = load_questions(task, rewards, train=False)
    if not data.eval:
        raise InputError(
            "there is no suite; add one, or give --dataset", file=task.path, field="environment.eval_suites"
        )
    for unknown in (name for name in suite or () if name not in data.eval):
        raise InputError(f"the task has no suite '{unknown}'. {nearest(unknown, data.eval)}")
    suites = {name: questions[:limit] for name, questions in data.eval.items() if not suite or name in suite}

    name = model or args.actor.model_name_or_path
    if not model and (args.c3.models_by_role or args.c3.model_pattern) and not alone:
        raise InputError("the task gives its roles their own models; name them with --model, as in 'models/{role}'")
    if not name:
        raise InputError("the task names no model; give --model")
    questions = [question for questions in suites.values() for question in questions]
    with closing(EpisodeServices(task, args, team)) as services, open_scorer(rewards, questions) as scorer:
        services.check(questions)
        subject = (
            ServedModel(name, team, endpoint, os.environ.get(api_key_env), concurrency, quirks)
            if endpoint
            else LocalModel(
                name, team, max_len or args.data.max_len, dtype, trust_remote_code or args.trust_remote_code
            )
        )
        evaluation = Evaluation(
            task.name,
            suites,
            team,
            subject,
            sampling,
            n,
            args.train.seed if seed is None else seed,
            services.identity(),
        )
        output = output or evaluation.default_folder()
        with progress_bar() as progress:
            metrics = evaluation.run(output, scorer, services.open(repeatable=not endpoint), batch_size, progress)
    print_metrics(metrics, suites)
    print(f"Answers and metrics are in {output}")
    _report_what_is_left_out(metrics, list(suites), is_served=bool(endpoint))


def _report_what_is_left_out(metrics: Mapping[str, float], suites: list[str], is_served: bool) -> None:
    def total(key: str) -> float:
        return sum(metrics.get(f"eval/{name}/{key}", 0) for name in suites)

    if is_served and (total("too_long") or total("blocked")):
        counts = f"{total('too_long'):g} episodes as too long, and blocked {total('blocked'):g}"
        print(f"warning: the endpoint refused {counts}. They are left out of the scores.", file=sys.stderr)
    if errors := total("errors"):
        print(f"{errors:g} answers could not be judged, and are left out. Run again to retry them.", file=sys.stderr)
    if errors or not any(key.endswith("reward_mean") for key in metrics):
        raise typer.Exit(1)
