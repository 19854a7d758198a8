"""`c3 router`: one pool of sandboxes for many jobs."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from c3.cli.serve import StallSeconds

app = typer.Typer(add_completion=False)


@app.command()
def router(
    provider: Annotated[
        Literal["local", "e2b", "morph", "piston"], typer.Option(help="Where the programs run.")
    ] = "local",
    max_num_sandboxes: Annotated[
        int, typer.Option("--max_num_sandboxes", "--max-num-sandboxes", min=1, help="Scripts that run at once.")
    ] = 20,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="C3_TOKEN", help="What clients must present.")] = None,
    image: Annotated[str | None, typer.Option(help="An E2B template, or the id of a Morph snapshot.")] = None,
    packages: Annotated[str, typer.Option(help="Installed packages that programs may import, with commas.")] = "numpy",
    isolation: Annotated[
        Literal["required", "none"], typer.Option(help="With none, programs run with your own rights.")
    ] = "required",
    max_body_mb: Annotated[int, typer.Option(min=1, help="Larger requests get 413.")] = 128,
    max_queue: Annotated[int, typer.Option(min=1, help="With this many scripts waiting, requests get 429.")] = 4096,
    stall_seconds: StallSeconds = 30,
) -> None:
    """Share one pool of sandboxes between jobs, ours and open-r1's."""
    from c3.sandbox.pool import SandboxPool
    from c3.sandbox.providers import SandboxSettings
    from c3.sandbox.router import build_router
    from c3.services.service import Limits, listen
    from c3.verifiers.code.problem import read_model

    listen(host, port, token).close()  # a bad address should not cost a rented sandbox
    options = {"provider": provider, "image": image, "packages": packages, "isolation": isolation}
    pool = SandboxPool(read_model(SandboxSettings, {**options, "num_parallel": max_num_sandboxes}))
    limits = Limits(max_body_bytes=max_body_mb << 20, max_queue=max_queue)
    try:
        with pool.borrow() as sandbox:
            sandbox.preflight()
        build_router(sandbox, max_num_sandboxes, limits, token, pool.borrow).run(host, port, stall_seconds)
    finally:
        pool.close()
