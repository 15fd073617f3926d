"""Prints the outcome of a command, as text or JSON."""

import json
from typing import TYPE_CHECKING, Any

import typer

from tfleet.errors import REFUSED_BY_GATE

if TYPE_CHECKING:
    from tfleet.store.run_state import RunResult


def scores(metrics: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.5g}" for name, value in metrics.items())


def show_result(result: "RunResult", *, as_json: bool) -> None:
    """Prints what `train` made, and exits 3 if the gate refused it."""
    name, version, gate = result.name, result.version, result.gate
    if as_json:
        print(json.dumps(result.model_dump()))
    else:
        print(f"test     {scores(result.metrics) or 'no test rows'}")
        print(f"gate     {'passed' if gate.passed else 'REFUSED'}: {gate.reason}")
        state = "is live" if result.live else f"is kept, not served; `promote {name} {version}` serves it"
        print(f"version  {name} {version} {state}")
        print(f"export   {result.export}")
        print(f"report   {result.run}/report.html")
    if not gate.passed:
        raise typer.Exit(REFUSED_BY_GATE)


def show_versions(listing: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(listing))
        return
    print(f"{'VERSION':<9}{'STATE':<9}{'CREATED (UTC)':<18}METRICS")
    for entry in listing["versions"]:
        version, state = entry["version"], entry["state"]
        if state == "damaged":
            served = {listing["canary"]: "It is the canary. ", listing["live"]: "It is live. "}.get(
                version, ""
            )
            print(f"{version:<9}{state:<9}{served}{entry['gate']['reason']}")
        else:
            created = entry["created"][:16].replace("T", " ")
            print(f"{version:<9}{state:<9}{created:<18}{scores(entry['metrics'])}")
