"""Prints the public interface of the code on the path as JSON: one line of facts for each name, flag and route.

At a release, save its output as tests/compatibility/interface_COMMIT.json.
"""

import dataclasses
import importlib
import inspect
import json
from types import SimpleNamespace

MODULES = {
    "openrlhf.trainer.ppo_trainer_plugins": "TrainerPlugin Batch Group",
    "openrlhf.utils.errors": "StopTraining",
    "openrlhf.utils.run_metadata": "read_run",
    "c3.integration.marl_specs": "load_task Task",
    "c3.verifiers.base": "Verifier Verdict VerifierSpec",
    "c3.verifiers.registry": "build_verifier",
    "c3.rewards.trl": None,
    "c3.rewards.open_r1": None,
    "c3.credit.counterfactual": "c3_credit",
    "c3.credit.magrpo": "magrpo_credit",
    "c3.credit.mappo": "mappo_credit",
    "c3.credit.group": "group_credit",
    "c3.errors": "C3Error InputError SetupError ProviderError",
}
"""None stands for every public function and class that the module defines."""


def parameters(function):
    """Each as [name, kind, default]; one with no default has `required` there."""
    return [
        [each.name, each.kind.name, "required" if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def python_names():
    signatures, facts = {}, {}
    for module_name, names in MODULES.items():
        module = importlib.import_module(module_name)
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
        for name in names.split() if names else [name for name in own if not name.startswith("_")]:
            value, path = getattr(module, name), f"{module_name}.{name}"
            if not inspect.isclass(value):
                signatures |= {path: parameters(value)} if inspect.isfunction(value) else {}
                facts[path] = ["callable"] if callable(value) else []
                continue
            members = [member for member in dir(value) if not member.startswith("_") and not hasattr(Exception, member)]
            members += [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            facts[path] = sorted({*members, *(f"is a {base.__name__}" for base in value.__mro__[1:-1])})
            for member, method in inspect.getmembers(value, lambda m: inspect.isfunction(m) or inspect.ismethod(m)):
                if member in ("__init__", "__call__") or not member.startswith("_"):
                    signatures[f"{path}.{member}"] = parameters(method)
    return signatures, facts


def trainer_flags():
    from c3.tasks.settings import trainer_flags

    flags, facts = trainer_flags(), {}
    for name in flags.names():
        actions = (
            [] if name not in flags.actions and name in ("bf16", "enable_vllm_is_correction") else flags.targets(name)
        )
        facts[f"trainer --{name}"] = [
            fact
            for action in actions
            for fact in (f"sets {action.dest}", f"takes {action.nargs}", *map(str, action.choices or ()))
        ]
    return facts


def commands(command=None, path="c3"):
    import typer

    from c3.cli.main import app

    command = command or typer.main.get_command(app)
    facts = {path: [word for each in command.params for word in (*each.opts, *each.secondary_opts)]}
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        facts |= commands(command.get_command(None, name), f"{path} {name}")
    return facts


def routes():
    from c3.rewards import server
    from c3.rewards.catalog import Catalog
    from c3.rewards.pool import VerifierPool
    from c3.sandbox import router
    from c3.services.service import Limits

    def served(service):
        return sorted(f"{method} {route.path}" for route in service.app.routes for method in route.methods)

    with VerifierPool(1) as pool:
        facts = {"c3 serve routes": served(server.RewardServer(pool, Catalog(), Limits(), None).service)}
    facts["c3 router routes"] = served(router.build_router(SimpleNamespace(name="local"), 1, Limits(), None))
    # Only a body's fields are public. It keeps the label under which it was first recorded, wherever its class lies.
    bodies = {"server": (server.Item, server.Batch, server.Queries), "router": (router._Batch,)}
    return facts | {
        f"body c3.rewards.{label}.{body.__name__}": list(body.model_fields)
        for label, models in bodies.items()
        for body in models
    }


def task_keys():
    from c3.integration.marl_specs import task_schema
    from c3.mas.role_files import _Entry

    schema = task_schema()
    parts = {"file": schema, **{name: part for name, part in schema["$defs"].items() if name != "Settings"}}
    facts = {f"task {name}": sorted(part.get("properties", ())) for name, part in parts.items()}
    return facts | {"role file": list(_Entry.model_fields)}


def describe():
    signatures, facts = python_names()
    return {"signatures": signatures, "facts": facts | trainer_flags() | commands() | routes() | task_keys()}


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for title, part in describe().items()
    )
    print("{" + ",\n".join(sections) + "}")
