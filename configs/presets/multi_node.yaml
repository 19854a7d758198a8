# Every GPU of every node: each holds a ZeRO-3 shard and an engine, which take turns.
device: cuda
train.colocate_all: true
ds.zero_stage: 3
