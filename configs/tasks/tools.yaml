# Teaches a 135M model to look up a number that is not in the prompt, in minutes on two CPU cores.
version: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
environment:
  tools: [c3.data.generators.lockers:locker]
  max_turns: 2
  # Only the right number is rewarded, never the call.
  verifier: math
  train_datasets:
    - {name: lockers, generate: lockers, count: 256, options: {worked_example: true}}
  eval_suites:
    # Its topics never occur in training.
    - {name: heldout, generate: lockers, count: 90, options: {worked_example: true}}
trainer:
  max_steps: 6
  rollout: {batch_size: 8, n_samples_per_prompt: 8, max_new_tokens: 24}
  data.max_len: 384
  actor.adam.lr: 3e-5
