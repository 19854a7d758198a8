import hashlib
import json

import pytest

from c3.errors import InputError
from support.task_files import load_data, sums, write_jsonl

NO_COMMA = {"prompt": "Say hi.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
ASSERTS = {"text": "Write f.", "test_list": ["assert f() == 1"]}
JUDGE = "def judge(row, response):\n    return 1.0\n"


def questions(tmp_path, rows, **environment):
    write_jsonl(tmp_path / "a.jsonl", rows)
    return load_data(tmp_path, {"train_datasets": ["a.jsonl"], **environment}).train["a"]


def names(found):
    return [[spec.name for spec in question.verifiers] for question in found]


def test_open_r1s_code_rows_need_no_column_mapping(tmp_path):
    tests = {"language": "python", "test_cases": [{"input": "2 5", "output": "7"}]}
    rows = [{"problem_statement": "Add two numbers.", "verification_info": tests}]
    for columns in ({}, {"prompt": "problem_statement"}):
        write_jsonl(tmp_path / "a.jsonl", rows)
        data = load_data(tmp_path, {"train_datasets": ["a.jsonl"], "columns": columns})
        assert data.train["a"][0].text.startswith("Add two numbers.") and not data.warnings


def test_files_are_recorded_with_their_hashes(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", sums(5))
    environment = {"train_datasets": [{"path": "a.jsonl", "limit": 3}], "eval_suites": [{"generate": "arithmetic"}]}
    file, generated = load_data(tmp_path, environment).files
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert file == {"name": "a", "use": "train", "path": str(path), "sha256": digest, "rows": 3}
    assert generated["path"] == "generated arithmetic (test, seed 0)"
    environment["eval_suites"][0]["seed"] = 1
    assert load_data(tmp_path, environment).files[1]["sha256"] != generated["sha256"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (NO_COMMA | {"instruction_id_list": ["punctuation:no_coma"]}, "field 'instruction_id_list"),
        ({"question": "Why?", "answer": " "}, "field 'answer'"),
        ({"question": " ", "answer": "1"}, "no prompt"),
        ({"question": "Why?", "reply": "1"}, "no answer.*question, reply"),
        ({"question": 3, "answer": "1"}, "field 'question': a prompt must be text"),
        ({"question": "\ud83d", "answer": "1"}, "surrogate"),
        ({"messages": [{"role": "me", "content": "x"}], "answer": "1"}, r"messages\[0\]'.*'role'"),
        ({"messages": [{"role": "system", "content": "x"}], "answer": "1"}, "no user message"),
        ({"question": "Why?", "verifier": "os:getcwd"}, "not built in, installed or named in the task"),
        (ASSERTS | {"verifier": {"name": "code", "isolation": "none"}}, "options belong in the task file"),
    ],
)
def test_a_bad_row_is_refused_with_file_and_row(tmp_path, row, message):
    with pytest.raises(InputError, match=message) as refusal:
        questions(tmp_path, [*sums(2), row])
    assert (refusal.value.file, refusal.value.row) == (str(tmp_path / "a.jsonl"), 3)


def test_invalid_rows_are_skipped_only_on_request_and_reported(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"question": "Why?", "answer": "\\boxed{}"}, *sums(2)])
    data = load_data(tmp_path, {"train_datasets": [{"path": "a.jsonl", "skip_invalid": True}]})
    assert [question.id for question in data.train["a"]] == ["a:2", "a:3"]
    assert "1 invalid rows of 'a' are left out" in data.warnings[0]


def test_rows_name_or_suggest_their_verifier_and_get_the_tasks_options(tmp_path):
    assert names(questions(tmp_path, [NO_COMMA, ASSERTS, *sums(1)])) == [["ifeval"], ["code"], ["math"]]
    (tmp_path / "mine.py").write_text(JUDGE)
    rows = [NO_COMMA | {"verifier": "ifeval"}, sums(1)[0] | {"verifier": "Math"}, NO_COMMA]
    verifier = [{"name": "ifeval", "mode": "loose"}, {"name": "mine.py:judge", "weight": 0.5}]
    found = questions(tmp_path, rows, verifier=verifier, math_backend="simple")
    both = ["ifeval", f"{tmp_path}/mine.py:judge"]
    assert names(found) == [both, ["math"], both]
    assert [question.verifiers[0].options for question in found[:2]] == [{"mode": "loose"}, {"backend": "simple"}]


def test_a_users_verifier_judges_generated_rows_and_is_never_passed_over_in_silence(tmp_path):
    (tmp_path / "mine.py").write_text(JUDGE)
    write_jsonl(tmp_path / "a.jsonl", [NO_COMMA | {"verifier": "ifeval"}])
    sets = [{"generate": "countdown", "count": 1}, "a.jsonl"]
    data = load_data(tmp_path, {"verifier": "mine.py:judge", "train_datasets": sets})
    assert names(data.train["countdown"]) == [[f"{tmp_path}/mine.py:judge"]]
    assert "mine.py:judge judges no row of 'a'" in data.warnings[0]


@pytest.mark.parametrize(
    ("row", "environment", "options"),
    [
        (sums(1)[0], {"env_name": "MathEnv"}, {"backend": "simple"}),
        (
            sums(1)[0],
            {"env_name": "MathEnv", "math_backend": "simple", "use_math_verify": True},
            {"backend": "symbolic"},
        ),
        (sums(1)[0], {"verifier": "math"}, {}),
        (ASSERTS, {"env_name": "CodeEnv", "code_timeout": 3}, {"time_limit": 3}),
    ],
)
def test_the_papers_keys_reach_the_verifier(tmp_path, row, environment, options):
    assert questions(tmp_path, [row], **environment)[0].verifiers[0].options == options


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"code_timeout": 3}, "'environment.code_timeout': it has no effect"),
        ({"diversity_bonus": 0.5}, "'environment.diversity_bonus': it has no effect"),
        ({"verifier": "maths"}, "'environment.verifier'.*Did you mean 'math'"),
        ({"verifier": {"name": "math", "backend": "simple"}, "math_backend": "marft"}, "contradicts"),
        ({"train_datasets": []}, "nothing to train on"),
        ({"train_datasets": ["gone.jsonl"]}, r"train_datasets\[0\].path': there is no 'gone.jsonl' in"),
        ({"train_datasets": ["data/GSM8K/test.jsonl"]}, "c3 data fetch gsm8k"),
        ({"train_datasets": [{"path": "a.jsonl", "split": "test"}]}, "split': it has no effect"),
        ({"train_datasets": [{"path": "a.jsonl", "verifier": "maths"}]}, r"train_datasets\[0\].verifier'"),
        ({"eval_suites": [{"generate": "sums"}]}, r"eval_suites\[0\].generate'"),
        ({"eval_suites": [{"modebench": "level1_countdwn"}]}, "Did you mean 'level1_countdown'"),
        ({"eval_suites": [{"holdout": 1}]}, "at least two different prompts"),
    ],
)
def test_a_mistake_in_the_environment_names_the_task(tmp_path, monkeypatch, environment, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message) as refusal:
        questions(tmp_path, sums(1), **environment)
    assert refusal.value.file == str(tmp_path / "task.yaml")


def test_chats_are_posed_without_their_reference_answer(tmp_path):
    chat = [{"role": "system", "content": "Own."}, {"role": "user", "content": "Say hi."}]
    share_gpt = [{"from": "human", "value": "Say hi."}, {"from": "gpt", "value": "Hi."}]
    parts = [{"Role": "User", "content": [{"type": "text", "text": "Say hi."}]}]
    rows = [NO_COMMA | {"prompt": value} for value in (chat, json.dumps(chat), share_gpt, parts, " Say hi.\n")]
    ours = [{"role": "system", "content": "Ours."}, chat[1]]
    found = questions(tmp_path, rows, system_prompt="Ours.")
    assert [question.messages for question in found] == [chat, chat, ours, ours, ours]


def test_two_prompt_columns_are_reported_and_a_mapping_settles_it(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [NO_COMMA | {"input": "Other."}])
    assert "both 'input' and 'prompt'" in load_data(tmp_path, {"train_datasets": "a.jsonl"}).warnings[0]
    data = load_data(tmp_path, {"train_datasets": "a.jsonl", "columns": {"prompt": "prompt"}})
    assert (data.train["a"][0].text, data.warnings) == ("Say hi.", [])


def test_overlap_is_reported_despite_case_and_spacing(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", sums(5))
    write_jsonl(tmp_path / "b.jsonl", [*sums(2, 10), {"question": "WHAT is  3 + 1?", "answer": "4"}])
    [warning] = load_data(tmp_path, {"train_datasets": "a.jsonl", "eval_suites": "b.jsonl"}).warnings
    assert warning.startswith("1 of the 3 prompts of the eval suite 'b' are also in the train set 'a'")
    assert "b:3, which is a:4" in warning


@pytest.mark.parametrize(("amount", "held"), [(3, 3), (0.25, 5), (32, 10)])
def test_a_holdout_leaves_no_copy_behind_whatever_the_order(tmp_path, amount, held):
    environment = {"train_datasets": "a.jsonl", "eval_suites": [{"holdout": amount}]}
    write_jsonl(tmp_path / "a.jsonl", sums(20) * 2)
    data = load_data(tmp_path, environment)
    texts = [question.text for question in data.eval["heldout"]]
    assert (len(texts), len(data.epoch(0, 0))) == (held, 2 * (20 - held))
    assert not set(texts) & {question.text for question in data.train["a"]}
    assert bool(data.warnings) == (amount == 32)
    write_jsonl(tmp_path / "a.jsonl", sums(20)[::-1])
    eval_only = load_data(tmp_path, environment, train=False)
    assert ([question.text for question in eval_only.eval["heldout"]], eval_only.train) == (texts, {})


def test_flags_replace_the_sets_and_keep_the_tasks_verifier(tmp_path, monkeypatch):
    for name in ("x/train.jsonl", "y/train.jsonl", "one, two.jsonl"):
        write_jsonl(tmp_path / name, sums(2))
    write_jsonl(tmp_path / "task/x/train.jsonl", sums(9))
    monkeypatch.chdir(tmp_path)
    environment = {"train_datasets": [{"path": "gone.jsonl", "verifier": {"name": "math", "require_box": True}}]}
    flags = {"prompt_dataset": "x/train.jsonl, y/train.jsonl", "eval_dataset": "one, two.jsonl"}
    data = load_data(tmp_path / "task", environment, **flags)
    assert [(file["name"], file["rows"]) for file in data.files] == [("train", 2), ("train-2", 2), ("one, two", 2)]
    assert [spec.options for spec in data.verifiers] == [{"require_box": True}]
    with pytest.raises(InputError, match=r"^--data\.prompt_dataset: there is no 'x/train'"):
        load_data(tmp_path / "task", environment, prompt_dataset="x/train")


def test_own_tasks_are_shuffled_and_the_papers_are_not(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", sums(20))
    own = load_data(tmp_path, {"train_datasets": "a.jsonl"})
    paper = load_data(tmp_path, {"train_datasets": "a.jsonl", "env_name": "MathEnv"})
    assert paper.epoch(1, 0) == paper.train["a"]
    assert own.train["a"] != own.epoch(0, 0) != own.epoch(1, 0)
    assert len(own.filtered(lambda question: question.id < "a:2").epoch(0, 0)) == 11
    assert own.filtered(lambda question: False).epoch(0, 0) == []


def test_a_folder_gives_the_files_of_a_split(tmp_path):
    write_jsonl(tmp_path / "repo/main/train-00000-of-00002.jsonl", sums(2))
    write_jsonl(tmp_path / "repo/main/train-00001-of-00002.jsonl", sums(3, 2))
    write_jsonl(tmp_path / "repo/main/test.jsonl", sums(1, 9))

    def count(**entry):
        return load_data(tmp_path, {"train_datasets": [entry]}).files[0]["rows"]

    assert (count(path="repo"), count(path="repo", split="test")) == (5, 1)
    assert count(path="json", data_files={"train": "repo/*/*.jsonl"}) == 6
    write_jsonl(tmp_path / "repo/other/train.jsonl", sums(4))
    with pytest.raises(InputError, match="several 'train' sets"):
        count(path="repo")
    assert count(path="repo", config="other") == 4


def test_remote_sets_are_listed_when_downloads_are_off(tmp_path):
    suites = [{"modebench": "level1_countdown"}, {"holdout": 3}]
    data = load_data(tmp_path, {"train_datasets": "openai/gsm8k", "eval_suites": suites}, download=False)
    assert (data.train, data.eval, len(data.skipped)) == ({}, {}, 3)
    assert "openai/gsm8k (main, train) needs a download" in data.skipped[0]


def test_a_modebench_folder_is_read_by_modebench_itself(tmp_path):
    (tmp_path / "frozen").mkdir()
    (tmp_path / "frozen/manifest.json").write_text("{}")
    with pytest.raises(InputError, match=r"level1_countdown/train.*manifest"):
        load_data(tmp_path, {"train_datasets": [{"modebench": "level1_countdown", "path": "frozen"}]})
