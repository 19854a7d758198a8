# An image for GPU nodes. It has never been built or run: no Docker engine or GPU was at hand when it was written.
#
#   docker build --tag openrlhf-c3 .
#   docker run --gpus all --ipc host --volume "$PWD:/job" openrlhf-c3 \
#       python -m openrlhf.cli.train_ppo_ray --task demo --preset one_gpu
#
# For InfiniBand or RoCE between nodes, add `--network host --device /dev/infiniband --ulimit memlock=-1`.
# Judging code inside the container needs more options; `c3 doctor` names them.

# The devel image, since DeepSpeed compiles its optimizers on first use. Its CUDA must match that of torch.
ARG BASE_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
FROM ${BASE_IMAGE}

# g++ and libseccomp serve the code sandbox, and git lets the build note the commit for run.json.
# Without libibverbs and its providers, NCCL falls back to TCP between nodes.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates g++ git ibverbs-providers libaio-dev libibverbs1 libseccomp2 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

ARG EXTRAS=vllm,tensorboard,wandb
RUN --mount=type=bind,target=/source,readwrite --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint /source/constraints.txt pip \
    && DS_BUILD_OPS=0 pip install --constraint /source/constraints.txt "/source[${EXTRAS}]"

ENV RAY_USAGE_STATS_ENABLED=0 VLLM_NO_USAGE_STATS=1 HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /job
CMD ["c3", "doctor"]
