# yaml-language-server: $schema=../task.schema.json
# The code setting of the C3 paper (Chen et al., arXiv 2603.06859), for GPUs. It has not been trained here.
version: 1
model: Qwen/Qwen2.5-3B-Instruct
mas: {roles_path: ../roles/code_duo.json}

environment:
  env_name: CodeEnv
  code_timeout: 15
  sampling_mode: merge_epoch
  reshuffle_each_epoch: true
  train_datasets:
    # MBPP+ shares problems with MBPP's train split (ids 601 to 974), many of them reworded. `train_without_plus` drops
    # each row whose task_id is in MBPP+, so that the task does not train on its evaluation. `train` keeps them.
    - {name: MBPP-train, path: google-research-datasets/mbpp, config: full, split: train_without_plus}
  eval_suites:
    - {name: MBPP-test, path: google-research-datasets/mbpp, config: full, split: test}
    - {name: MBPP+, path: evalplus/mbppplus, split: test}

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
  data.exclude_eval_prompts: true  # MBPP's own train and test splits share a few problems.
  actor.adam.lr: 1e-6
  actor.eps_clip: 0.2
  critic.adam.lr: 5e-5
  algo.kl.init_coef: 0.01
  eval.n_samples_per_prompt: 10
  eval.temperature: 0.7
