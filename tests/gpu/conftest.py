"""These tests need a GPU, and fail without one. With `--toy` the same code runs on the CPU, so that it cannot rot."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--toy", action="store_true", help="run the GPU tests at toy size on the CPU")


@pytest.fixture(scope="session")
def device(request):
    import torch

    if request.config.getoption("toy"):
        return "cpu"
    if not torch.cuda.is_available():
        pytest.exit(f"torch {torch.__version__} sees no GPU. `make test-gpu-toy` runs these tests on the CPU.", 1)
    return "cuda"


def pytest_terminal_summary(terminalreporter):
    """The figures of each preset that trained, as a Markdown table."""
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    rows = [row for report in reports for name, row in getattr(report, "user_properties", ()) if name == "preset"]
    if rows:
        terminalreporter.section("presets")
        for cells in [rows[0], ["-"] * len(rows[0]), *(row.values() for row in rows)]:
            terminalreporter.line(f"| {' | '.join(cells)} |")
