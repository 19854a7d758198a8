# A scout sees a clue, and a writer who does not must answer from the scout's report.
# Its prompts do not explain the format, so start from a model that has been taught it, as docs/credit.md shows.
version: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
mas:
  roles_path: ../roles/scout.json
environment:
  verifier: {name: match, instruction: ""}
  train_datasets:
    - {name: scout, generate: scout, count: 2048}
  eval_suites:
    - {name: heldout, generate: scout, count: 192}
c3: {algorithm: c3, credit_variant: pooled, fanout: auto}
trainer:
  max_steps: 100
  rollout: {batch_size: 8, n_samples_per_prompt: 8, max_new_tokens: 32}
  data.max_len: 192
  actor.adam.lr: 3e-5
