import os
import platform
import subprocess
import sys

import pytest
import torch

from c3.processes import cores as pool_cores
from openrlhf.cluster import device
from openrlhf.cluster.allocator import allocator_environment


def test_importing_them_does_not_import_torch():
    code = "import sys, openrlhf.cluster.allocator, openrlhf.cluster.device as d; d.usable_cores(); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "3200000 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "800000 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
@pytest.mark.parametrize("module", [device, pool_cores])
def test_usable_cores_obeys_affinity_and_quotas(tmp_path, monkeypatch, module, files, cores):
    for name, text in (files | {"own": "0::/pod/job\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(module, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(module, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert module.usable_cores() == cores


@pytest.mark.parametrize(("flags", "name"), [("avx2 avx512f", "fp32"), ("avx2 avx512_bf16", "bf16")])
def test_a_cpu_without_native_bf16_gets_fp32(tmp_path, monkeypatch, flags, name):
    (tmp_path / "cpuinfo").write_text(f"flags\t: {flags}\n")
    monkeypatch.setattr(device, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.default_dtype_name() == name


def test_the_users_own_settings_win(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0:glibc.malloc.arena_max=2")
    monkeypatch.setenv("LRU_CACHE_CAPACITY", "7")
    environment = allocator_environment()
    tunables = environment["GLIBC_TUNABLES"].split(":")
    assert {"glibc.malloc.hugetlb=0", "glibc.malloc.arena_max=2"} < set(tunables)
    assert "glibc.malloc.hugetlb=1" not in tunables
    assert environment["LRU_CACHE_CAPACITY"] == "7"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the tunables are glibc's")
def test_freed_memory_is_reused_without_page_faults(monkeypatch):
    code = """
import resource
def faults_of_a_pass():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    buffers = [bytearray(2**20) for _ in range(64)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print([faults_of_a_pass() for _ in range(3)][-1])
"""
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    default, tuned = (
        int(subprocess.check_output([sys.executable, "-c", code], env=environment))
        for environment in ({}, allocator_environment())
    )
    assert tuned * 10 < default


def test_a_rank_on_a_gpu_keeps_clear_of_cudnns_attention(monkeypatch, request):
    request.addfinalizer(lambda: torch.backends.cuda.enable_cudnn_sdp(True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    assert torch.backends.cuda.cudnn_sdp_enabled()
    device.set_device(0)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
