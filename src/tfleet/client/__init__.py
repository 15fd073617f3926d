"""Calls a served model, without TensorFlow."""

from tfleet.client.api import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
