"""The server's life: load, listen, follow the config, drain."""

import asyncio
import logging
import resource
import signal
import socket
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import grpc
import uvicorn
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tfleet.errors import InputError, TfleetError
from tfleet.serve import status
from tfleet.serve.connections import IDLE_SECONDS, Connection
from tfleet.serve.grpc_api import MODEL_SERVICE, PREDICTION_SERVICE, GrpcApi
from tfleet.serve.load import MAX_HELD_REQUESTS, Load
from tfleet.serve.models import Models, read_config
from tfleet.serve.request_errors import MAX_REQUEST_BYTES
from tfleet.serve.rest_api import RestApi
from tfleet.serve.traffic import RequestMetrics
from tfleet.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
DRAIN_SECONDS = 20


def serve(store: Store, config: Path, *, host: str, port: int, rest_port: int) -> None:
    """Serves the versions that `config` names until SIGTERM or SIGINT. A port of 0 takes any free one."""
    with suppress(ValueError, OSError):  # or a thousand stalled connections would leave no file for others
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        report: status.Report = lambda *_: None  # noqa: E731
        if config == store.config:
            with suppress(OSError):  # a read-only store
                report = stack.enter_context(status.announce(store))
        uvloop.run(_serve(Models(store), config, report, host, port, rest_port))


async def _serve(
    models: Models, config: Path, report: status.Report, host: str, port: int, rest_port: int
) -> None:
    seen = status.stamp(config)
    errors = await models.follow(read_config(config) if seen else {})
    if errors and not models.loaded:
        raise TfleetError(f"Cannot serve {', '.join(errors)}. Use `rollback`, `promote` or `retire`.")

    load, metrics = Load(), RequestMetrics(models)
    rest_api = RestApi(models, load, metrics)
    grpc_server, grpc_health = await _grpc_server(GrpcApi(models, load, metrics))
    address = f"[{host}]" if ":" in host else host
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, rest_port), family=family)
        port = grpc_server.add_insecure_port(f"{address}:{port}")
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot listen on {host}, ports {port} and {rest_port}. Stop what is using them, or choose "
            f"others with --port and --rest-port. ({str(error).partition(';')[0]})"
        ) from None

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    rest_server = _rest_server(rest_api)
    await grpc_server.start()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(rest_server.serve([listener]))
        following = tasks.create_task(_follow(models, config, seen, report))
        report(seen, errors)
        log.info(
            "serving gRPC on %s:%d and REST on http://%s:%d",
            address,
            port,
            address,
            listener.getsockname()[1],
        )
        if not models.loaded:
            log.info("no model is live yet; waiting for one")

        await stopping.wait()
        log.info("draining")
        following.cancel()
        await grpc_health.enter_graceful_shutdown()
        tasks.create_task(grpc_server.stop(DRAIN_SECONDS))
        # Closing a connection can cross with its next request, so busy ones are first asked to leave.
        rest_api.draining = True
        await asyncio.sleep(0.5)
        rest_server.should_exit = True


async def _follow(models: Models, config: Path, seen: status.Stamp, report: status.Report) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            if (now := status.stamp(config)) != seen:
                seen = now
                report(seen, await models.follow(read_config(config)))
        except (InputError, OSError) as error:
            log.error("still serving the same versions: %s", error)


async def _grpc_server(api: GrpcApi) -> tuple[grpc.aio.Server, health.aio.HealthServicer]:
    options = {
        "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
        "grpc.max_concurrent_streams": 2 * MAX_HELD_REQUESTS,
        "grpc.so_reuseport": 0,  # or a second server would silently share the port
        "grpc.max_connection_age_ms": 30_000,  # clients look for new replicas when they reconnect
    }
    server = grpc.aio.server(handlers=api.handlers(), options=list(options.items()))
    checks = health.aio.HealthServicer()
    for name in ("PredictionService", "ModelService"):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [PREDICTION_SERVICE, MODEL_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    return server, checks


def _rest_server(api: RestApi) -> uvicorn.Server:
    config = uvicorn.Config(
        api,
        http=Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext  # type: ignore[assignment,method-assign]
    return server
