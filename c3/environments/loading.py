"""Opens the tools and the environment that a task names, once they have shown that they work."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from c3.data.paths import resolve_code
from c3.environments.adapters.catalog import TOOLS_FIELD, Catalog, tool_name
from c3.environments.adapters.gym import GYM_FIELD
from c3.environments.adapters.openrlhf_agent import AGENT_FIELD
from c3.environments.adapters.trl_class import FACTORY_FIELD, REWARDS_FIELD
from c3.environments.base import Environments
from c3.environments.hosted import HostedEnvironments
from c3.environments.hosting.links import Hosts, Link, LocalLink
from c3.environments.hosting.requests import Describe, Failure, Reply, Request, RunPython
from c3.environments.hosting.workers import SETUP_SECONDS
from c3.environments.plan import PYTHON, RETRY, Plan
from c3.errors import InputError, SetupError
from c3.tasks.task import Task
from openrlhf.run_folder.user_code import user_files

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):[\w.]+")


def open_environments(
    task: Task,
    tools_of_role: Mapping[str, Sequence[str]],
    *,
    agent_file: str | None = None,
    on_ray: bool = False,
) -> Environments | None:
    """None if the task has neither tools nor an environment. With `on_ray`, Ray must be running."""
    try:
        plan = _plan(task, tools_of_role, agent_file)
        if not (plan.tools or plan.is_stateful):
            return None
        hosts = Hosts(_links(plan, on_ray))
        try:
            return HostedEnvironments(plan, _checked_catalog(plan, hosts), hosts)
        except BaseException:
            hosts.close()
            raise
    except InputError as error:
        raise error.at(task.path) from None


def environment_files(task: Task, tools_of_role: Mapping[str, Sequence[str]], agent_file: str | None) -> list[Path]:
    """The user's own files behind the tools and the environment, with the neighbours that they import."""
    plan = _plan(task, tools_of_role, agent_file)
    named = [*plan.tools, *plan.factories.values(), *plan.reward_funcs, plan.gym, plan.agent_file]
    return user_files(named, task.path.parent)


def _plan(task: Task, tools_of_role: Mapping[str, Sequence[str]], agent_file: str | None) -> Plan:
    settings, folder = task.environment, task.path.parent

    def located(reference: str, field: str) -> str:
        if not _REFERENCE.fullmatch(reference):
            built_in = f"{PYTHON}, {RETRY}, " if field == TOOLS_FIELD else ""
            raise InputError(f"'{reference}' should be {built_in}file.py:name or module:name", field=field)
        return resolve_code(reference, folder, field)

    if agent_file and (settings.gym or settings.environment_factory or settings.reward_funcs):
        raise InputError("an agent file is the task's environment, so the task can name no other", field=AGENT_FIELD)
    if agent_file and not agent_file.endswith(".py"):
        raise InputError(f"it should be a .py file, not '{agent_file}'", field=AGENT_FIELD)
    tools = {
        role: tuple(dict.fromkeys(n if n == PYTHON else located(n, TOOLS_FIELD) for n in names if n != RETRY))
        for role, names in tools_of_role.items()
    }
    named = settings.environment_factory
    factories: dict[str | None, str] = {None: named} if isinstance(named, str) else dict((named or {}).items())
    plan = Plan(
        settings,
        tools,
        {name: located(reference, FACTORY_FIELD) for name, reference in factories.items()},
        tuple(located(reference, REWARDS_FIELD) for reference in settings.reward_funcs),
        settings.gym and (located(settings.gym, GYM_FIELD) if ".py" in settings.gym else settings.gym),
        agent_file and resolve_code(agent_file, folder, AGENT_FIELD),
    )
    if "sandbox" in settings.given() and PYTHON not in plan.tools:
        message = "it has no effect, as no role has the tool python. The code verifier has options of its own"
        raise InputError(message, field="environment.sandbox")
    return plan


def _links(plan: Plan, on_ray: bool) -> Sequence[Link]:
    if not on_ray:
        return [LocalLink(plan)]
    from c3.environments.hosting.ray_links import ray_links

    return ray_links(plan)


def _checked_catalog(plan: Plan, hosts: Hosts) -> Catalog:
    has_code = plan.is_stateful or plan.tools != (PYTHON,)
    catalog = _ask_all(hosts, hosts.links, Describe()) if has_code else Catalog({}, {}, False)
    for role, references in plan.tools_of_role.items():
        for methods in catalog.methods.values() or [{}]:
            names = [*map(tool_name, references), *methods]
            if repeated := [name for name in names if names.count(name) > 1]:
                raise InputError(f"the role '{role}' has two tools named '{repeated[0]}'", field=TOOLS_FIELD)
    if plan.factories and not (catalog.gives_rewards or plan.settings.names_verifier):
        message = "nothing gives a reward. Add `get_reward` to the class, or `reward_funcs` or `verifier` to the task"
        raise InputError(message, field=FACTORY_FIELD)
    if PYTHON in plan.tools:
        _ask_all(hosts, hosts.links if plan.settings.sandbox.is_local else hosts.links[:1], RunPython(None))
    return catalog


def _ask_all(hosts: Hosts, links: Sequence[Link], request: Request[Reply]) -> Reply:
    channels = [hosts.channel(link) for link in links]
    replies = []
    calls = [channel.submit(request, SETUP_SECONDS) for channel in channels]
    for link, channel, call in zip(links, channels, calls, strict=True):
        reply = call.result()
        channel.release()
        if isinstance(reply, Failure):
            message = reply.message + (f" (on {link.name})" if len(hosts.links) > 1 else "")
            if reply.kind in ("service", "unreachable"):
                raise SetupError(message)
            prefix = "" if reply.kind == "input" else "the environment could not be built: "
            raise InputError(prefix + message, field=reply.field or "environment")
        replies.append(reply)
    return replies[0]
