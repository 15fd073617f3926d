"""`tfleet versions`, `promote`, `rollback`, `retire` and `repair`."""

from tfleet.cli import options
from tfleet.cli.output import show_versions
from tfleet.errors import TfleetError


def versions(
    name: options.Name, store: options.StorePath = options.DEFAULT_STORE, as_json: options.Json = False
) -> None:
    """List a model's versions and their metrics."""
    from tfleet.store import Store
    from tfleet.store.listing import list_versions

    show_versions(list_versions(Store.at(store), name), as_json=as_json)


def promote(
    name: options.Name, version: options.Version, store: options.StorePath = options.DEFAULT_STORE
) -> None:
    """Serve a version, even one that the gate refused."""
    from tfleet.serve.status import wait_until_served
    from tfleet.store import Store, rollout

    before = rollout.promote(place := Store.at(store), name, version)
    try:
        wait_until_served(place, name, version)
    except TfleetError as error:
        raise TfleetError(f"{error}\n{rollout.undo(place, name, version, before)}") from None
    print(f"{name} {version} is live")


def rollback(name: options.Name, store: options.StorePath = options.DEFAULT_STORE) -> None:
    """Serve the version that was live before this one."""
    from tfleet.serve.status import wait_until_served
    from tfleet.store import Store, rollout

    version = rollout.rollback(place := Store.at(store), name)
    wait_until_served(place, name, version)
    print(f"{name} {version} is live")


def retire(name: options.Name, store: options.StorePath = options.DEFAULT_STORE) -> None:
    """Stop serving a model. Its versions stay, and `promote` serves one again."""
    from tfleet.serve.status import wait_until_served
    from tfleet.store import Store, rollout

    rollout.retire(place := Store.at(store), name)
    wait_until_served(place, name, None)
    print(f"{name} is no longer served")


def repair(store: options.StorePath = options.DEFAULT_STORE) -> None:
    """Write a damaged store.json, models.config or canary.config again."""
    from tfleet.store import Store, rollout

    print("\n".join(rollout.repair(Store.at(store, repairing=True))))
