"""Calls a served model, without TensorFlow."""

from tfleet.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
