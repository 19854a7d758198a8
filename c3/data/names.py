"""The columns that mean something to the built-in verifiers."""

PROMPT_COLUMNS = (
    *("input", "question", "problem", "prompt", "instruction", "query", "text", "messages", "conversations"),
    *("problem_statement", "question_content"),
)
ANSWER_COLUMNS = ("answer", "golden", "label", "target", "ground_truth", "final_answer", "solution")
# Only these are decoded unasked: an answer such as "[1, 2]" and a response in JSON are text.
NESTED_COLUMNS = frozenset(
    {"instruction_id_list", "kwargs", "meta", "verification_info", "official_tests", "grader_files"}
    | {"test_list", "challenge_test_list", "test_imports", "test_cases", "test_names"}
)
NUMBER_COLUMNS = frozenset({"level", "time_limit", "memory_limit", "score_precision", "episode_seed"})
KNOWN_COLUMNS = frozenset(
    {*PROMPT_COLUMNS, *ANSWER_COLUMNS, *NESTED_COLUMNS, *NUMBER_COLUMNS}
    | {"response", "verifier", "id", "key", "task_id", "domain", "code", "test", "test_setup_code", "entry_point"}
    | {"language", "generated_checker", "input_mode", "subtask", "year"}
)
