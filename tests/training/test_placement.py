"""GPU placement, on a real Ray whose GPUs are only numbers."""

from unittest import mock

import pytest
import ray

from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.settings import updated
from openrlhf.trainer import placement as placing
from openrlhf.trainer.cluster import Reservation, cluster_nodes
from openrlhf.trainer.frozen import frozen_settings
from openrlhf.trainer.placement import CRITIC, Node, plan_placement
from openrlhf.utils.errors import UsageError


@pytest.fixture(scope="module")
def four_gpus():
    with embedded_ray(num_cpus=1, num_gpus=4):
        yield


def plan(flags, nodes, policies=("policy",), frozen=()):
    args = resolve_args(load_task("demo"), ["--bf16", *flags.split()])
    with mock.patch.object(placing, "choose_engine", return_value="vllm"):
        placement = plan_placement(args, policies, nodes, frozen)
    return updated(args, placement.settings), placement


def gpu_nodes(*counts):
    return [Node(str(index), 8, count) for index, count in enumerate(counts)]


def start_probe(options):
    class Probe:  # local, so that it travels to the worker by value
        def gpus(self):
            return ray.get_gpu_ids()

    return ray.remote(Probe).options(**options).remote()


@pytest.mark.parametrize(
    ("flags", "ranks", "engines", "shared", "sync"),
    [
        ("--preset one_gpu", 1, 1, True, "object_store"),
        ("--preset two_gpus", 1, 1, False, "nccl"),
        ("--preset multi_node", 4, 4, True, "nccl"),
    ],
)
def test_each_preset_is_scheduled_as_planned(four_gpus, flags, ranks, engines, shared, sync):
    args, placement = plan(flags, cluster_nodes())
    reservation = Reservation(args, placement, cluster_nodes())
    launches = [reservation.vllm_launch("model", slots) for slots in placement.engines["policy"]]
    options = [reservation.actor_options(slot) for slot in placement.ranks["policy"]] + [own for own, _ in launches]
    probes = [start_probe(own) for own in options]
    gpus = [int(own[0]) for own in ray.get([probe.gpus.remote() for probe in probes], timeout=300)]
    ray.util.remove_placement_group(reservation.group)

    training, generating = set(gpus[:ranks]), set(gpus[ranks:])
    assert (len(training), len(generating), args.vllm.sync_backend) == (ranks, engines, sync)
    assert training == generating if shared else training.isdisjoint(generating)
    expected = {"dtype": "bfloat16", "enable_sleep_mode": shared, "trust_remote_code": False, "enforce_eager": False}
    for _, arguments in launches:
        assert arguments | expected == arguments


def test_gpus_that_another_job_holds_are_not_awaited_for_ever(four_gpus):
    rival = ray.util.placement_group([{"GPU": 1}])
    assert rival.wait(60)
    args, placement = plan("--cluster.wait_seconds 0.5", cluster_nodes())
    with pytest.raises(UsageError, match="needs 4 GPU.*of the cluster's 4 came free"):
        Reservation(args, placement, cluster_nodes())
    ray.util.remove_placement_group(rival)


def test_async_training_splits_the_gpus_and_companions_share_the_policys():
    _, placement = plan(
        "--async_train --init_kl_coef 0.1 --critic_pretrain c --vllm.tensor_parallel_size 2", gpu_nodes(4, 4)
    )
    assert placement.engines == {"policy": [[0, 1], [2, 3]]}
    assert placement.ranks == dict.fromkeys(["policy", "policy.reference", CRITIC], [4, 5, 6, 7])


def test_each_role_gets_its_own_gpus():
    _, placement = plan("", gpu_nodes(4), ("reasoner", "actor"))
    assert placement.ranks == {"reasoner": [0, 1], "actor": [2, 3]}


@pytest.mark.parametrize(
    ("flags", "nodes", "message"),
    [
        ("--preset two_gpus", (1,), r"needs 2 GPU\(s\) \(1 to train, 1 to generate\).*1 node\(s\) with 1 GPU"),
        ("--preset one_gpu", (0,), r"1 GPU\(s\) on each of 1 node.*0 GPU"),
        ("--preset multi_node", (0,), r"needs 1 GPU.*0 GPU"),
        ("--actor.num_nodes 2 --actor.num_gpus_per_node 8", (8, 4), r"8 GPU\(s\) on each of 2 node"),
        ("--actor.num_nodes 2", (0,), r"1 rank\(s\) on each of 2 node"),
        ("--ds.packing_samples", (0,), "a GPU is needed for ds.packing_samples"),
    ],
)
def test_what_cannot_be_met_fails_with_what_was_asked_and_what_there_is(flags, nodes, message):
    with pytest.raises(UsageError, match=message):
        plan(flags, gpu_nodes(*nodes))


def test_a_frozen_model_is_scheduled_alone_and_its_engine_takes_none_of_the_policys_settings(four_gpus):
    flags, nodes = "--ds.lora.rank 8 --vllm.tensor_parallel_size 2", cluster_nodes()
    args, placement = plan(flags, nodes, frozen=["critic.frozen"])
    assert (placement.engines, placement.frozen) == ({"policy": [[0, 1]]}, {"critic.frozen": 2})
    reservation = Reservation(args, placement, nodes)
    options, arguments = reservation.under(frozen_settings(args, 64)).vllm_launch("model", [2])
    probes = [start_probe(own) for own in (options, *map(reservation.actor_options, placement.ranks["policy"]))]
    gpus = [int(own[0]) for own in ray.get([probe.gpus.remote() for probe in probes], timeout=300)]
    ray.util.remove_placement_group(reservation.group)

    assert len(set(gpus)) == 3 and options["num_gpus"] == 1
    expected = {"tensor_parallel_size": 1, "enable_sleep_mode": False, "max_model_len": 64}
    assert arguments | expected == arguments and "enable_lora" not in arguments
