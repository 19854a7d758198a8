"""Each way in which a model's thinking comes before its answer: the prompt's end, and the response."""

QWEN = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n"
HARMONY = "<|start|>user<|message|>Q<|end|><|start|>assistant"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"

FORMS = {
    "whole block": (QWEN, "<think>\n{thinking}\n</think>\n\n{answer}"),
    "tight block": ("", "<think>{thinking}</think>{answer}"),
    "empty block": ("", "<think></think>\n{answer}"),
    "two blocks": ("", "\n<think>\n\n</think>\n<think>{thinking}\n</think>\n{answer}"),
    "opened by the template": (QWEN + "<think>\n", "{thinking}\n</think>\n\n{answer}"),
    "closed by the template": (QWEN + "<think>\n\n</think>\n\n", "{answer}"),
    "lone closing tag": ("", "{thinking}\n</think>\n\n{answer}"),
    "answer tags": ("User: Q\nAssistant: <think>", " {thinking} </think> <answer>\n{answer}\n</answer>"),
    "Magistral": ("[INST]Q[/INST]", "[THINK]{thinking}[/THINK]{answer}"),
    "Gemma 4": ("<|turn>model\n", "<|channel>thought\n{thinking}\n<channel|>{answer}"),
    "gpt-oss": (HARMONY, "<|channel|>analysis<|message|>{thinking}" + FINAL + "{answer}<|return|>"),
    "gpt-oss without special tokens": ("", "analysis{thinking}assistantfinal{answer}"),
}


def wrapped(form, thinking, answer):
    prompt, response = FORMS[form]
    return prompt, response.format(thinking=thinking, answer=answer)
