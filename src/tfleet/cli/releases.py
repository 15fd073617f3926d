"""`tfleet versions`, `promote` and `rollback`."""

from tfleet.cli import options
from tfleet.cli.output import show_versions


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

    rollout.promote(place := Store.at(store), name, version)
    wait_until_served(place, name, version)
    print(f"{name} {version} is live")


def rollback(name: options.Name, store: options.StorePath = options.DEFAULT_STORE) -> None:
    """Serve the version that was live before this one."""
    from tfleet.serve.status import wait_until_served
    from tfleet.store import Store, rollout

    version = rollout.rollback(place := Store.at(store), name)
    wait_until_served(place, name, version)
    print(f"{name} {version} is live")
