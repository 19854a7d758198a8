# yaml-language-server: $schema=../task.schema.json
# The recipe `main` of the C3 paper's release 0.3.0 (Chen et al., arXiv 2603.06859), for GPUs.
# It has never run at this size. --c3.algorithm magrpo or mappo trains a baseline.
version: 1
model: Qwen/Qwen3-4B-Instruct-2507
mas: {roles_path: ../roles/math_duo.json}

environment:
  env_name: MathEnv
  math_backend: marft
  use_math_verify: true
  reward_mode: vote_binary
  sampling_mode: concat
  reshuffle_each_epoch: true
  train_datasets:
    - {name: MATH-train, path: DigitalLearningGmbH/MATH-lighteval, split: train, skip_invalid: true}
  eval_suites:
    - {name: MATH500, path: HuggingFaceH4/MATH-500, split: test}
    - {name: CMATH-test, path: weitianwen/cmath, split: test}
    - {name: GSM8K-test, path: openai/gsm8k, config: main, split: test}

c3:
  algorithm: c3
  fanout: "2,4"
  credit_variant: reward_only
  kl_batch_size: 128
  magrpo_token_normalize: true
  critic_warmup_steps: 64
  warmup_first: true

trainer:
  train.seed: 0
  train.num_episodes: 5
  train.batch_size: 256
  rollout.batch_size: 32
  rollout.drop_last: true
  rollout.n_samples_per_prompt: 8
  rollout.temperature: 0.7
  rollout.top_p: 0.8
  rollout.top_k: 20
  rollout.max_new_tokens: 512
  data.prompt_max_len: 2560
  data.exclude_eval_prompts: true
  actor.adam.lr: 1e-6
  actor.lr_scheduler: cosine_with_min_lr
  actor.lr_warmup_ratio: 0.03
  critic.model_name_or_path: jhu-clsp/mmBERT-base
  critic.adam.lr: 5e-5
  critic.lr_scheduler: cosine_with_min_lr
  critic.lr_warmup_ratio: 0.03
  algo.kl.init_coef: 0.01
  algo.kl.target: 0.1
  algo.kl.estimator: k3
  ds.param_dtype: bf16
  ckpt.save_on_eval: true
  eval.temperature: 0.7
  eval.every_ratio: 0.05
  algo.kl.use_loss: true
