# One agent makes three tool calls, of which the last decides the outcome.
# Its prompts do not explain the format, so start from a model that has been taught it, as docs/credit.md shows.
version: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
environment:
  tools: [c3.data.generators.parcels:find, c3.data.generators.parcels:label, c3.data.generators.parcels:send]
  max_turns: 4
  verifier: {name: match, instruction: ""}
  train_datasets:
    - {name: parcels, generate: parcels, count: 200}
  eval_suites:
    - {name: heldout, generate: parcels, count: 64}
c3: {algorithm: c3, credit_variant: pooled, fanout: auto}
trainer:
  max_steps: 100
  rollout: {batch_size: 8, n_samples_per_prompt: 8, max_new_tokens: 48}
  data.max_len: 512
  actor.adam.lr: 3e-5
