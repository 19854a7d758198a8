# yaml-language-server: $schema=../task.schema.json
# The math setting of the C3 paper (Chen et al., arXiv 2603.06859), for GPUs. It has not been trained here.
version: 1
model: Qwen/Qwen2.5-3B-Instruct
mas: {roles_path: ../roles/math_duo.json}

environment:
  env_name: MathEnv
  math_backend: marft
  use_math_verify: true
  reward_mode: vote_binary
  sampling_mode: merge_epoch
  reshuffle_each_epoch: true
  train_datasets:
    # MATH's own train split; MATH500 is drawn from the test split. Solutions without a usable answer are reported.
    - {name: MATH-train, path: DigitalLearningGmbH/MATH-lighteval, split: train, skip_invalid: true}
    # CMATH has no train split; the paper trains on this one.
    - {name: CMATH-train, path: weitianwen/cmath, split: validation}
  eval_suites:
    - {name: MATH500, path: HuggingFaceH4/MATH-500, split: test}
    - {name: CMATH-test, path: weitianwen/cmath, split: test}
    - {name: GSM8K-test, path: openai/gsm8k, config: main, split: test}

c3:
  algorithm: c3  # or magrpo or mappo, without the fan-out and the credit keys
  fanout: "2,4"
  credit_variant: value_assisted

trainer:
  train.num_episodes: 1
  train.batch_size: 128
  rollout.batch_size: 32
  rollout.n_samples_per_prompt: 8
  rollout.temperature: 0.7
  rollout.top_p: 0.8
  rollout.top_k: 20
  rollout.max_new_tokens: 512
  data.max_len: 3072  # 2560 for the prompt
  data.exclude_eval_prompts: true  # CMATH's two splits share a few problems.
  actor.adam.lr: 1e-6
  actor.eps_clip: 0.2
  critic.adam.lr: 5e-5
  algo.kl.init_coef: 0.01
  eval.n_samples_per_prompt: 10
  eval.temperature: 0.7
