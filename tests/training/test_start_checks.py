"""What a dry run refuses or reports. The real start makes the same checks, through the same function."""

import json
import shutil
from types import SimpleNamespace

import pytest

from c3.training.job import build_job
from openrlhf.cli.train_ppo_ray import main
from openrlhf.memory.machines import described_nodes
from openrlhf.run_folder.files import hold
from openrlhf.run_folder.metadata import write_run
from openrlhf.trainer.resume import is_finished
from openrlhf.trainer.start_checks import place
from openrlhf.utils.errors import UsageError
from support.tiny_model import make_tiny_model, make_tokenizer
from support.training import LETTERS, train, write_task

C3 = {"roles": "duo", "marl_algorithm": "c3", "c3_fanout": "2,2"}


@pytest.fixture
def dry_run(tmp_path, tiny, capsys):
    def run(*flags, model=tiny, status=0, **settings):
        task = write_task(tmp_path, model, **settings)
        capsys.readouterr()
        found = main(["--task", str(task), "--dry_run", "--run_dir", str(tmp_path / "run"), *flags])
        output = capsys.readouterr()
        assert found == status, output
        return output.out + output.err

    return run


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--device cuda", "GPU"),
        ("--actor.lr_scheduler wavy", "expected one of linear"),
        ("--actor.dual_clip 0.5", "dual_clip"),
        ("--ds.lora.rank 2 --ds.lora.target_modules no_such_proj", "ds.lora.target_modules"),
        ("--ds.lora.rank 2 --ds.lora.target_modules lm_head --ds.lora.sync merged", "ties together"),
        ("--plan_for 80GB --temperature 3", "vLLM takes at most 2"),
        ("--plan_for 80GB --vllm.max_num_seqs 512 --vllm.max_num_batched_tokens 256", "at least vllm.max_num_seqs"),
        ("--plan_for 8x80GB --vllm.tensor_parallel_size 8", "does not divide the 4 attention heads"),
        ("--plan_for 2x80GB --ds.zero_stage 3 --actor.optim muon --ds.enable_sleep", "ZeRO-3 with Adam"),
        ("--chat_template absent.jinja", "absent.jinja"),
        ("--chat_template_kwargs [1]", "a mapping such as"),
    ],
)
def test_a_setting_that_would_fail_after_loading_is_refused(dry_run, flags, message):
    assert message in dry_run(*flags.split(), status=2)


def test_a_verifier_that_cannot_load_is_refused(dry_run):
    assert "no_such_package" in dry_run(verifier="import no_such_package\n", status=2)


def test_a_model_folder_without_weights_is_refused(dry_run, tmp_path, tiny):
    model = shutil.copytree(tiny, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    assert "holds no weights" in dry_run(model=model, status=2)


def test_a_template_with_a_syntax_error_is_refused_with_its_line(dry_run, tmp_path):
    (tmp_path / "broken.jinja").write_text("{{ messages }}\n{% if %}")
    assert "broken.jinja: line 2" in dry_run(chat_template="broken.jinja", status=2)


def test_a_folder_that_is_in_use_or_holds_other_files_is_refused(dry_run, tmp_path):
    with hold(tmp_path / "run"):
        assert "another run is using" in dry_run(status=2)
    (tmp_path / "run" / "final").mkdir()
    assert "is not a run folder" in dry_run(status=2)


def test_a_disk_without_room_for_the_final_model_is_refused(dry_run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50_000))
    assert "the final model takes" in dry_run(status=2)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=500_000))
    assert "more checkpoints" in dry_run()


def test_prompts_beyond_the_context_of_gpt_2_are_left_out_or_refused(dry_run, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    tokenizer, model = make_tokenizer(), tmp_path / "gpt2"
    config = GPT2Config(vocab_size=len(tokenizer), n_positions=64, n_embd=8, n_layer=1, n_head=2)
    for part in (tokenizer, GPT2LMHeadModel(config)):
        part.save_pretrained(model)
    (tmp_path / "long.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in ("Hi.", "long " * 40)))
    data = {"train_datasets": ["long.jsonl"], "eval_suites": []}
    both_limits = "the model's context of 64 tokens, which is less than data.max_len (2048)"
    assert both_limits in dry_run(model=model, environment=data)
    assert both_limits in dry_run("--data.overlong_prompts", "error", model=model, environment=data, status=2)


def test_roles_with_different_tokenizers_are_refused(dry_run, tmp_path):
    for role in ("reasoner", "actor"):
        make_tiny_model(tmp_path / role)
    (tmp_path / "actor" / "chat_template.jinja").write_text("{{ messages }}")
    models = {"policy_sharing_mode": "per_role", "pretrain_by_role_pattern": str(tmp_path / "{role}")}
    assert "share one tokenizer" in dry_run(status=2, **C3, **models)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic_warmup_steps": 2}, "c3.critic_warmup_steps has no effect"),
        (C3 | {"c3_baseline_mode": "full_mean"}, "c3.baseline_mode has no effect"),
        (C3 | {"c3_baseline_mode": "full_mean", "c3_credit_variant": "value_assisted"}, "value_assisted has no effect"),
        ({"algo__kl__use_loss": True}, "algo.kl.use_loss has no effect: algo.kl.init_coef is 0"),
        ({"vllm__max_num_seqs": 7}, "vllm.max_num_seqs has no effect: the engine is not vLLM"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "the chat template never reads it"),
        ({"ds__lora__rank": 2, "actor__adam__lr": 1e-6}, "is low for LoRA"),
    ],
)
def test_a_setting_without_effect_is_reported(dry_run, settings, message):
    # A server is not asked for in a plan, which spares each case the start of a verifier.
    assert message in dry_run("--plan_for", "80GB", "--rollout.engine", "transformers", **settings)


@pytest.mark.parametrize("settings", [{}, C3 | {"c3_baseline_mode": "full_mean", "algo__advantage__no_std_norm": True}])
def test_settings_that_all_take_effect_draw_no_warning(dry_run, settings):
    assert "warning" not in dry_run(**settings)


@pytest.mark.slow
def test_a_disk_that_fills_between_checkpoints_ends_the_run_with_a_message(tmp_path, tiny):
    (tmp_path / "run" / "rollouts").mkdir(parents=True)
    (tmp_path / "run" / "rollouts" / "step_000001.jsonl").symlink_to("/dev/full")
    run = train(write_task(tmp_path, tiny), tmp_path / "run", expect=1)
    assert "the disk is full" in run.stderr and "Traceback" not in run.stderr


def begin(task, run_dir, hardware, *flags):
    """Leaves the folder as a run would that has reached its first metrics."""
    flags = ["--run_dir", str(run_dir), *flags]
    write_run(run_dir, build_job(str(task), flags).describe(hardware))
    (run_dir / "metrics.jsonl").touch()
    return build_job(str(task), flags)


def test_a_run_resumes_from_another_upload_of_the_same_files(tmp_path, tiny, monkeypatch):
    def uploaded(name, template):
        folder = tmp_path / "working_dir_files" / name
        task = write_task(folder, tiny, data__chat_template="chat.jinja")
        (folder / "chat.jinja").write_text((tiny / "chat_template.jinja").read_text() + template)
        monkeypatch.chdir(folder)
        return str(task)

    flags = ["--run_dir", str(tmp_path / "run")]
    begin(uploaded("first", ""), tmp_path / "run", {})
    assert not is_finished(build_job(uploaded("second", ""), flags))
    with pytest.raises(UsageError, match="chat.jinja has been edited"):
        is_finished(build_job(uploaded("third", "{# edited #}"), flags))


def test_a_reward_file_under_home_is_watched_too(tmp_path, tiny, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text(LETTERS)
    task = write_task(tmp_path / "task", tiny, environment={"verifier": "~/mine.py:letters"})
    job = begin(task, tmp_path / "run", {})
    (tmp_path / "mine.py").write_text(LETTERS.replace("isalpha", "isdigit"))
    with pytest.raises(UsageError, match="mine.py has been edited"):
        is_finished(job)


@pytest.mark.parametrize("slept", [True, False])
def test_a_zero_3_run_resumes_with_the_optimizer_that_it_began_with(tmp_path, tiny, monkeypatch, slept):
    monkeypatch.setattr("openrlhf.trainer.packages.is_installed", lambda module: True)
    hardware = {"placement": {"ds.enable_sleep": slept}}
    task = write_task(tmp_path, tiny, ds__tensor_parallel_size=2)  # Any other run's state is converted.
    job = begin(task, tmp_path / "run", hardware, "--preset", "multi_node")
    placed, _ = place(job, described_nodes("2x80GB"))
    assert placed.args.ds.enable_sleep is slept
