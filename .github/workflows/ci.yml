name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The sandbox tests create namespaces and cgroups.
    container:
      image: python:3.11-bookworm
      options: --privileged --shm-size 4g
    # PyPI's torch is the CUDA build, and two copies of it nearly fill a runner's disk. Set the repository variable
    # TORCH_CPU_INDEX to the address of PyTorch's index of CPU builds, whose wheel pip then prefers.
    env:
      PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
    steps:
      - if: vars.TORCH_CPU_INDEX == ''
        run: echo "::warning::The repository variable TORCH_CPU_INDEX is not set, so torch's CUDA build is installed."
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # A test resumes a run that an earlier commit began.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run
