# A sorter reads a label, a checker can sometimes repair its choice, and either later role can spoil it.
# Its prompts do not explain the format, so start from a model that has been taught it, as docs/credit.md shows.
version: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
mas:
  roles_path: ../roles/relay.json
environment:
  verifier: {name: match, instruction: ""}
  train_datasets:
    - {name: relay, generate: relay, count: 2048}
  eval_suites:
    - {name: heldout, generate: relay, count: 192}
c3: {algorithm: c3, credit_variant: pooled, fanout: auto}
trainer:
  max_steps: 100
  rollout: {batch_size: 8, n_samples_per_prompt: 8, max_new_tokens: 32}
  data.max_len: 192
  actor.adam.lr: 3e-5
