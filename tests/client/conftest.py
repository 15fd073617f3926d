from tests.serve.conftest import copy_of_store, embedded, handmade_store, real, server

__all__ = ["copy_of_store", "embedded", "handmade_store", "real", "server"]
