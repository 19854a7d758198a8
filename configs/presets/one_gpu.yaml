# One GPU: generation and training take turns on it, and only LoRA adapters are trained.
# The GPU holds the weights twice, so 24 GB serve up to about 4B parameters, and 40 GB up to 8B.
device: cuda
train.colocate_all: true
actor: {num_nodes: 1, num_gpus_per_node: 1}
vllm.num_engines: 1
ds: {zero_stage: 2, lora: {rank: 32, alpha: 32}}
