"""The real workers, on one or more DeepSpeed ranks, driven step by step without the training loop."""

import random
from pathlib import Path
from types import SimpleNamespace

import ray
import torch
from transformers import AutoTokenizer

from c3.mas.team import load_team
from c3.mas.tree import Node, Tree
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from c3.training.episode_services import EpisodeServices
from c3.training.experiences import tree_group
from c3.training.method import settle_method
from c3.training.plugin import TaskPlugin
from c3.verifiers.base import Verdict
from openrlhf.settings import updated
from openrlhf.trainer.cluster import worker_environment
from openrlhf.trainer.learner import Learner
from openrlhf.trainer.ppo_trainer_plugins import Batch
from openrlhf.trainer.rollout_engines import LockstepEngines
from openrlhf.trainer.worker_group import WorkerGroup
from openrlhf.workers.host import Hosted
from support.scripted_team import make_question
from support.tiny_model import make_tokenizer
from support.training import weights, write_task
from support.tree_shapes import tree_shape

# With a huge epsilon, Adam's first step is the gradient itself.
LINEAR_ADAM = {
    f"{model}__{name}": value
    for model in ("actor", "critic")
    for name, value in {"adam__lr": 1e3, "adam__eps": 1e4, "max_norm": 0}.items()
}
RATE = 0.1
TESTS = Path(__file__).parents[1]
POLICY = "support.large_policy:LargePolicy"
ENGINE = "openrlhf.workers.transformers_worker:TransformersWorker"


class Bench:
    """Processes that are kept, and given new models for each case."""

    def __init__(self):
        self.hosts = {}

    def learner(self, args, reference_model=None, with_engine=False):
        model, engine = args.actor.model_name_or_path, SimpleNamespace(actors=None)
        if with_engine:
            engine = LockstepEngines(self._hosts(ENGINE, args, 1))
            ray.get(engine.actors[0].build(model, args))
        policy = self._group(POLICY, args, model, 10, engine.actors)
        reference = critic = None
        if args.algo.kl.init_coef and reference_model:
            reference = self._group("openrlhf.workers.policy:ReferenceWorker", args, reference_model)
        if args.critic.model_name_or_path:
            critic = self._group("openrlhf.workers.critic:CriticWorker", args, args.critic.model_name_or_path, 10)
        return Learner(policy, reference, critic, engine, make_tokenizer())

    def _hosts(self, worker, args, count):
        if (worker, count) not in self.hosts:
            variables = worker_environment(args, "cpu") | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(TESTS)}
            options = {"num_cpus": 0, "runtime_env": {"env_vars": variables}}
            self.hosts[worker, count] = [Hosted(worker, **options) for _ in range(count)]
        return self.hosts[worker, count]

    def _group(self, worker, args, *model_args):
        group = WorkerGroup(self._hosts(worker, args, args.actor.num_gpus_per_node), args, {})
        group.start_loading(*model_args)
        group.finish_loading()
        return group


def setup(bench, folder, model, ranks, *flags, reference=None, with_engine=False, **settings):
    task = load_task(write_task(folder, model, **(LINEAR_ADAM | settings)))
    args, team = resolve_args(task, flags), load_team(task)
    method = settle_method(args, team)
    derived = {"ds.attn_implementation": "sdpa", "vllm.sync_backend": "object_store", "train.max_tokens_per_gpu": 40}
    args = updated(args, method.settings | derived | {"actor.num_gpus_per_node": ranks})
    learner = bench.learner(args, reference and str(reference), with_engine)
    plugin = TaskPlugin(task, args, team, method, None, EpisodeServices(task, args, team))
    tokenizer = AutoTokenizer.from_pretrained(model) if with_engine else None
    trainer = {
        "learners": {"policy": learner},
        "tokenizer": tokenizer,
        "text_critic": None,
        "frozen": None,  # A frozen role then loads in this process.
        "run_dir": folder,
    }
    plugin.start(SimpleNamespace(args=args, **trainer))
    return plugin, learner


def make_tree(number, fanout, roles, rewards):
    draws, parents, nodes = random.Random(number), tree_shape(fanout), []
    prompts = {parent: [draws.randrange(3, 200) for _ in range(draws.randint(4, 12))] for parent in parents}
    leaf_rewards = iter(rewards)
    for index, parent in enumerate(parents):
        depth = 0 if parent is None else nodes[parent].depth + 1
        response = [draws.randrange(3, 200) for _ in range(draws.randint(1, 9))]
        node = Node(index, parent, depth, roles[depth], depth == len(fanout) - 1)
        node.prompt_ids, node.token_ids, node.tokens = prompts[parent], response, len(response)
        if node.is_leaf:
            reward = next(leaf_rewards)
            node.verdict = Verdict.error("away") if reward is None else Verdict(reward, "incorrect")
        nodes.append(node)
    return Tree(make_question(number), nodes)


def take_step(plugin, learner, trees, spoil=lambda rows: None):
    batch = Batch(1, 0, [tree_group(tree, plugin.method.policy_of_role) for tree in trees])
    rows = [row for group in batch.groups for row in group.rows]
    learner.annotate(rows)
    plugin.advantages(batch)
    spoil(rows)
    return rows, learner.update(rows, 1, seed=3)


def flat_trees():
    rewards = [[1, 0, 0.5, 0], [0.4] * 4, [1, 1, None, 1], [0, 1, None, 0.2]]
    return [make_tree(number, (4,), ["policy"], own) for number, own in enumerate(rewards)]


def exported(group, folder):
    group.run("export", folder)
    return weights(folder)


def assert_same_change(start, first, second):
    largest = max(float((second[name] - start[name]).abs().max()) for name in start if name in second)
    assert largest > 1e-4
    for name in second:
        torch.testing.assert_close(first[name], second[name], rtol=0, atol=2e-3 * largest, msg=name)
