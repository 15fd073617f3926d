"""The store: runs, versions and the serving config, as plain files."""

from tfleet.store.layout import Store

__all__ = ["Store"]
