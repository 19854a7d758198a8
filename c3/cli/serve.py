"""`c3 serve`: the verifiers as a remote reward model."""

from __future__ import annotations

from typing import Annotated

import typer

from c3.cli.score import Options, Sources, Verifiers, Workers

app = typer.Typer(add_completion=False)

StallSeconds = Annotated[int, typer.Option(min=1, help="An upload or a connection that stalls for so long is ended.")]
_FEWEST_SPARE_WORKERS = 4


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 5000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="C3_TOKEN", help="What clients must present.")] = None,
    verifier: Verifiers = None,
    option: Options = None,
    source: Sources = None,
    workers: Workers = None,
    end_token: Annotated[
        list[str] | None, typer.Option(help="An end-of-turn token to strip from queries, beyond the usual ones.")
    ] = None,
    max_body_mb: Annotated[int, typer.Option(min=1, help="Larger requests get 413.")] = 32,
    max_queue: Annotated[int, typer.Option(min=1, help="With this many responses waiting, requests get 429.")] = 4096,
    spare_workers: Annotated[
        int | None,
        typer.Option(min=0, help="More workers while slow answers keep others out. Default: --workers, at least 4."),
    ] = None,
    stall_seconds: StallSeconds = 30,
) -> None:
    """Serve rewards over HTTP, to our trainer and to stock OpenRLHF."""
    from c3.cli.pairs import parse_pairs
    from c3.processes.cores import usable_cores
    from c3.rewards.catalog import Catalog
    from c3.rewards.pool import VerifierPool
    from c3.rewards.server import RewardServer
    from c3.services.service import Limits

    catalog = Catalog(verifier or (), parse_pairs(option, "--option"), parse_pairs(source, "--source"))
    limits = Limits(max_body_bytes=max_body_mb << 20, max_queue=max_queue)
    if spare_workers is None:
        spare_workers = max(_FEWEST_SPARE_WORKERS, workers or usable_cores())
    with VerifierPool(workers, spare_workers=spare_workers) as pool:
        pool.preflight(catalog.given)
        RewardServer(pool, catalog, limits, token, end_token or ()).service.run(host, port, stall_seconds)
