# Two GPUs: one generates, and one trains all weights, at 16 bytes a parameter. 80 GB serve up to about 4B.
# A single rank has nothing to shard. Without a preset both GPUs train, which serves larger models.
device: cuda
train.colocate_all: false
actor: {num_nodes: 1, num_gpus_per_node: 1}
vllm.num_engines: 1
ds.zero_stage: 2
