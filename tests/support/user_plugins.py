"""Plugins as a user would write them. Tests name them by file."""

import json
import os
import signal
import time

from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin


class EveryHook(TrainerPlugin):
    """Leaves a trace of each hook in the metrics."""

    def add_arguments(self, parser):
        parser.add_argument("--demo.bonus", type=float, default=0.0)

    def start(self, trainer):
        self.trainer, self.groups_seen = trainer, 0

    def datasets(self, prompts, epoch):
        return prompts[:-1]

    def rollouts(self, groups, prompts, seed):
        self.groups_seen += len(groups)
        return groups

    def rewards(self, batch):
        batch.groups[0].rows[-1].rewards += self.trainer.args.demo.bonus

    def advantages(self, batch):
        batch.metrics["demo/last_advantage"] = float(batch.groups[0].rows[-1].advantages[0, -1])

    def evaluate(self, step):
        probe = self.trainer.tokenizer("some text to compare")["input_ids"]
        (learner,) = self.trainer.learners.values()
        own, engine = learner.policy.run("prompt_log_probs", probe)[0], learner.engine.run("prompt_log_probs", probe)[0]
        return {"demo/trainer_log_prob": sum(own), "demo/engine_log_prob": sum(engine)}

    def log(self, step, metrics, batch):
        metrics["demo/groups_seen"] = self.groups_seen

    def state_dict(self):
        return {"groups_seen": self.groups_seen}

    def load_state_dict(self, state):
        self.groups_seen = state["groups_seen"]

    def close(self):
        (self.trainer.run_dir / "closed.json").write_text(json.dumps(self.state_dict()))


class NoSync(TrainerPlugin):
    def start(self, trainer):
        for learner in trainer.learners.values():
            learner.broadcast_to_vllm = lambda: None


class Interrupts(TrainerPlugin):
    """With INTERRUPT=SIGNAL:STEP, signals its own process during that step. With WAIT=FILE:STEP, waits for the file."""

    def log(self, step, metrics, batch):
        name, _, at = os.environ.get("INTERRUPT", "").partition(":")
        if at == str(step):
            os.kill(os.getpid(), signal.Signals[name])
        file, _, at = os.environ.get("WAIT", "").rpartition(":")
        while at == str(step) and not os.path.exists(file):
            open(f"{file}.asked", "w").close()
            time.sleep(0.05)


class SameSamples(TrainerPlugin):
    """Every step samples the same prompts with the same seed, so it depends only on the model and its optimizer."""

    def start(self, trainer):
        task = trainer._job.plugins[0]
        prompts, sample = task.datasets([], 0)[:4], task.rollouts
        task.rollouts = lambda groups, *_: sample(groups, prompts, 0)


class NanAdvantage(TrainerPlugin):
    """Spoils one row in each of the steps that NAN_STEPS lists."""

    def advantages(self, batch):
        if str(batch.step) in os.environ.get("NAN_STEPS", "").split():
            batch.groups[0].rows[0].advantages[0, -1] = float("nan")


class Probe(TrainerPlugin):
    """Writes the trainer's and the engine's log-probs of one text to probes.jsonl, at every evaluation."""

    def start(self, trainer):
        self.trainer = trainer

    def evaluate(self, step):
        tokens = self.trainer.tokenizer("Say 7. Then a few more words, so that 50 tokens are compared.")["input_ids"]
        (learner,) = self.trainer.learners.values()
        sides = {"trainer": learner.policy, "engine": learner.engine}
        probe = {"tokens": tokens} | {name: side.run("prompt_log_probs", tokens)[0] for name, side in sides.items()}
        with (self.trainer.run_dir / "probes.jsonl").open("a") as file:
            print(json.dumps(probe), file=file)
        return {}


class InspectsVllm(TrainerPlugin):
    """Logs the limits that vLLM's scheduler really has, and the largest token that was sampled."""

    def start(self, trainer):
        (self.engine,) = trainer.learners["policy"].engine.actors

    def log(self, step, metrics, batch):
        import ray

        limits = ray.get(self.engine.__ray_call__.remote(lambda worker: vars(worker.llm.vllm_config.scheduler_config)))
        metrics |= {f"vllm/{name}": limits[name] for name in ("max_num_seqs", "max_num_batched_tokens")}
        if batch:
            metrics["vllm/largest_token"] = max(
                int(row.sequences.max()) for group in batch.groups for row in group.rows
            )


def recorded_turns(groups, learner):
    """Each turn as it was sampled and credited, with the log-probs that the trainer's own passes give it."""
    learner.policy.annotate([row for group in groups for row in group.rows], "action_log_probs")
    turns = []
    for group in groups:
        for row, node in zip(group.rows, group.source.nodes, strict=True):
            own = [each for each in group.source.path(node)[:-1] if each.role == node.role]
            before = own[-1].prompt_ids + own[-1].token_ids if own else None
            turn = {"prompt": node.prompt_ids, "tokens": node.token_ids, "results": len(node.results)}
            turn["extends"] = before and node.prompt_ids[: len(before)] == before
            turn |= {"engine": node.log_probs, "trainer": row.action_log_probs[row.action_mask > 0].tolist()}
            turns.append(turn | {"advantages": row.advantages[row.action_mask > 0].tolist()})
            row.action_log_probs = None
    return turns


class RecordsTurns(TrainerPlugin):
    """Writes each step's turns to turns_STEP.json, and the weights that follow to weights_STEP."""

    def start(self, trainer):
        self.folder, self.learner = trainer.run_dir, trainer.learners["policy"]

    def advantages(self, batch):
        turns = recorded_turns(batch.groups, self.learner)
        (self.folder / f"turns_{batch.step}.json").write_text(json.dumps(turns))

    def log(self, step, metrics, batch):
        self.learner.policy.run("export", self.folder / f"weights_{step}")


class RecordsRequests(TrainerPlugin):
    """Writes what the engines of `mixed_team` are asked to requests.jsonl."""

    def start(self, trainer):
        self.file = trainer.run_dir / "requests.jsonl"
        for learner in trainer.learners.values():
            self._watch("solver", learner.engine, trainer.tokenizer)
        self._watch("critic", trainer.frozen["critic.frozen"].engine, trainer.frozen["critic.frozen"].tokenizer)

    def _watch(self, role, engine, tokenizer):
        submit = engine.submit

        def recording(requests):
            with self.file.open("a") as file:
                for each in requests:
                    seen = {"role": role, "prompt": tokenizer.decode(each.prompt_ids), "temperature": each.temperature}
                    print(json.dumps(seen), file=file)
            submit(requests)

        engine.submit = recording
