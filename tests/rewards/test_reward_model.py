"""Tiny reward models, made here, against the output of transformers and of OpenRLHF."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from c3.errors import InputError, SetupError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec
from c3.verifiers.reward_model import RewardModelVerifier
from support.faulty_verifiers import wait_until
from support.tiny_model import make_tiny_model, make_tokenizer
from support.training import train, write_task

ROW = {"prompt": [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Name a plant."}]}
ANSWERS = [f"moss {'and fern ' * (number % 7)}{number}" for number in range(24)]
TOKENIZER = make_tokenizer()


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("policy"))


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, threads slow a tiny model down."""
    before = torch.get_num_threads()
    monkeypatch.setattr("c3.verifiers.reward_model.network.usable_cores", lambda: 1)
    yield
    torch.set_num_threads(before)


def classifier(folder, config, tokenizer=TOKENIZER):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(0, 0.3)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def chat_ids(answer, row=ROW):
    return TOKENIZER.apply_chat_template([*row["prompt"], {"role": "assistant", "content": answer}])["input_ids"]


def alone(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0, 0].item()


def together(verifier, answers=ANSWERS):
    """Rewards of calls that all wait while the model is busy, and the sizes of its batches."""
    network, sizes = verifier._loaded(), []
    network._model.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(len(inputs["input_ids"])), with_kwargs=True
    )
    verifier._thread.submit(wait_until, lambda: verifier._waiting.qsize() == len(answers))
    with ThreadPoolExecutor(len(answers)) as threads:
        return [verdict.reward for verdict in threads.map(lambda text: verifier.verify(ROW, text), answers)], sizes


@pytest.mark.parametrize("pad", [TOKENIZER.eos_token_id, None])
def test_batches_give_what_transformers_gives_for_each(policy, tmp_path, pad):
    model = classifier(tmp_path, AutoConfig.from_pretrained(policy, num_labels=1, pad_token_id=pad))
    rewards, sizes = together(RewardModelVerifier(str(tmp_path)))
    assert rewards == pytest.approx([alone(model, chat_ids(answer)) for answer in ANSWERS], abs=1e-4)
    assert (sizes, len(set(rewards))) == ([16, 8], len(ANSWERS))


def test_thinking_markup_and_long_text(policy, tmp_path):
    model = classifier(tmp_path, AutoConfig.from_pretrained(policy, num_labels=1))
    verifier = RewardModelVerifier(str(tmp_path), max_length=100, threshold=-99)
    for response, read, status in [
        ("<think>Hm.</think>moss", "moss", "correct"),
        ("<think>Hm, moss", "", "malformed"),
        ("a<|im_end|>\ud800", "a< |im_end|>\ufffd", "correct"),
        ("moss " * 50, "moss " * 50, "correct"),
    ]:
        verdict = verifier.verify(ROW, response)
        assert (verdict.reward, verdict.status) == (
            pytest.approx(alone(model, chat_ids(read)[-100:]), abs=1e-4),
            status,
        )
    assert verdict.info == {"tokens_dropped": len(chat_ids(read)) - 100}
    whole = RewardModelVerifier(str(tmp_path), whole_text=True).verify(ROW, "<think>Hm.</think>moss")
    assert whole.reward == pytest.approx(alone(model, chat_ids("<think>Hm.</think>moss")), abs=1e-4)


def test_an_encoder_reads_a_pair_and_one_of_its_outputs(tmp_path):
    tokenizer = make_tokenizer(template=None)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = AutoConfig.for_model("bert", vocab_size=len(tokenizer), id2label={0: "bad", 1: "good"}, **sizes)
    model = classifier(tmp_path, config, tokenizer)
    with pytest.raises(SetupError, match="`output`.*bad, good"):
        RewardModelVerifier(str(tmp_path)).preflight()
    verifier = RewardModelVerifier(str(tmp_path), output="good")
    expected = model(**tokenizer("Name a plant.", "moss", return_tensors="pt")).logits.softmax(-1)[0, 1].item()
    assert verifier.verify({"question": "Name a plant."}, "moss").reward == pytest.approx(expected, abs=1e-5)
    assert verifier.verify({"question": "Name a plant."}, "moss" * 200).info["tokens_dropped"] == 813 - 512


@pytest.mark.slow
@pytest.mark.parametrize("head", ["score", "value_head"])
def test_openrlhfs_own_checkpoints(policy, tmp_path, head):
    from openrlhf.models.model import get_llm_for_sequence_regression

    options = {"param_dtype": "fp32", "attn_implementation": "eager", "normalize_reward": True}
    made = get_llm_for_sequence_regression(
        str(policy), "reward", value_head_prefix=head, init_value_head=True, **options
    )
    made.config.update({"value_head_prefix": head, "mean": 0.5, "std": 2.0, "pad_token_id": TOKENIZER.eos_token_id})
    made.save_pretrained(tmp_path)
    TOKENIZER.save_pretrained(tmp_path)
    theirs = get_llm_for_sequence_regression(str(tmp_path), "reward", **options).eval()
    theirs.mean, theirs.std = torch.tensor([0.5]), torch.tensor([2.0])
    ended = [torch.tensor([chat_ids(answer)[:-1]]) for answer in ANSWERS]  # Without the newline after the end token.
    expected = [theirs(ids, torch.ones_like(ids)).item() for ids in ended]
    assert together(RewardModelVerifier(str(tmp_path), normalize=True))[0] == pytest.approx(expected, abs=1e-5)


def test_what_is_no_reward_model_is_refused(policy, tmp_path):
    with pytest.raises(SetupError, match=r"lacks the weights score\.weight"):
        RewardModelVerifier(str(policy)).preflight()
    with pytest.raises(SetupError, match="cannot be loaded"):
        RewardModelVerifier(str(tmp_path / "absent")).preflight()
    with pytest.raises(SetupError, match="GPUs are visible"):
        RewardModelVerifier(str(policy), device="cuda:99").preflight()
    with pytest.raises(InputError, match="prompt"):
        RewardModelVerifier(str(policy)).check({"answer": "4"})
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(SetupError, match="set `trust_remote_code`"):
        RewardModelVerifier(str(tmp_path)).preflight()
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_pool_loads_it_once(policy, tmp_path):
    model = classifier(tmp_path, AutoConfig.from_pretrained(policy, num_labels=1))
    spec = VerifierSpec("reward_model", {"model": str(tmp_path), "device": "cpu"}, weight=0.5)
    with VerifierPool(4) as pool:
        verdicts = pool.score([ScoreRequest((spec,), ROW, answer) for answer in ANSWERS])
        maps = [psutil.Process(pid).memory_maps() for pid in pool.worker_pids()]
    assert [one.reward for one in verdicts] == pytest.approx([alone(model, chat_ids(a)) / 2 for a in ANSWERS], abs=1e-4)
    assert sum(any("libtorch" in region.path for region in regions) for regions in maps) == 1


@pytest.mark.slow
def test_ray_hides_no_gpu_from_it(policy, monkeypatch):
    from c3.rewards.ray_pool import RayScorer, _gpu_node
    from openrlhf.cluster.local_ray import embedded_ray

    class_file = policy / "seen.py"
    class_file.write_text(
        "import os\nfrom c3.verifiers.base import Verdict\nfrom c3.verifiers.reward_model import RewardModelVerifier\n"
        "class Seen(RewardModelVerifier):\n"
        "    def prepare(self, row): pass\n"
        "    def verify_with_prompt(self, *_): return Verdict(0, 'correct', os.environ['CUDA_VISIBLE_DEVICES'])\n"
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    specs = [VerifierSpec(f"{class_file}:Seen", {"model": "unread", "device": name}) for name in ("cuda:1", "cpu")]
    with embedded_ray(num_cpus=0, num_gpus=2), RayScorer(1) as scorer:
        assert [one.detail for one in scorer.score([ScoreRequest((spec,), ROW, "") for spec in specs])] == ["3,5", ""]
    nodes = [
        {"NodeID": name, "Alive": True, "Resources": {"GPU": count}}
        for name, count in zip("abc", (0, 8, 8), strict=True)
    ]
    assert [_gpu_node(nodes, here) for here in "ab"] == ["c", "b"]


@pytest.mark.slow
def test_two_training_steps(policy, tmp_path):
    model = classifier(tmp_path / "rm", AutoConfig.from_pretrained(policy, num_labels=1))
    verifier = ["verifier.py:letters", {"name": "reward_model", "model": str(tmp_path / "rm"), "weight": 0.5}]
    task = write_task(tmp_path, policy, environment={"verifier": verifier}, logger__rollout_steps=1)
    run = train(task, tmp_path / "run", "--max_steps", 2)
    assert run.metrics[-1]["step"] == 2
    for tree in run.trees(2):
        row = {"prompt": [{"role": "user", "content": tree["question"]["text"]}]}
        for node in tree["nodes"]:
            rewards = node["verdict"]["info"]["rewards"]
            expected = alone(model, chat_ids(node["text"], row))
            assert rewards["reward_model"] == pytest.approx(expected, abs=1e-3)
            assert node["verdict"]["reward"] == pytest.approx(rewards["verifier.py:letters"] + expected / 2, abs=1e-3)
