"""Prometheus series that are read from the store, and so outlast the processes that they describe."""

from tfleet.monitor.series import StoreMetrics

__all__ = ["StoreMetrics"]
