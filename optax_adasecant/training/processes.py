"""Runs one training as several processes, on `jax.distributed`."""

import contextlib
import functools
import ipaddress
import socket
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.extend.backend import register_backend_factory

from optax_adasecant.training.errors import TrainingError, explained

_MESSAGE_BYTES = 1024


def join(coordinator: str, num_processes: int, process_id: int) -> None:
    """Waits for the other processes. Must come before any JAX computation."""
    family, host, port = _resolve(coordinator)
    if process_id == 0:
        # JAX crashes the interpreter if it cannot have the port.
        with explained(f"cannot listen on --coordinator {coordinator}", OSError):
            socket.create_server((host, port), family=family).close()
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    # The service would swallow SIGTERM, and a run can be resumed however it ends.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        address,
        num_processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        shutdown_timeout_seconds=60,
    )
    if ipaddress.ip_address(host).is_loopback:
        _bind_cpu_collectives(host, num_processes, process_id)
    # The first exchange has a short deadline, which a slow download elsewhere would miss.
    _exchange("")


def is_leader() -> bool:
    """Whether this is the one process that writes the settings, the metrics and the picture."""
    return jax.process_index() == 0


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Raises any process's `TrainingError` in all of them, so that none is left waiting."""
    try:
        yield
    except TrainingError as error:
        _exchange(str(error))
        raise
    for process, message in enumerate(_exchange("")):
        if message:
            raise TrainingError(f"process {process}: {message}")


def check_agreement(text: str, subject: str) -> None:
    """Raises unless every process passes the same short text."""
    if len(set(_exchange(text))) > 1:
        raise TrainingError(f"the processes do not see the same {subject}")


def to_host(array: jax.Array | np.ndarray) -> np.ndarray:
    """The whole of an array, wherever its parts lie. Every process must call it."""
    if not isinstance(array, jax.Array) or array.is_fully_addressable or array.is_fully_replicated:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)


def _exchange(text: str) -> list[str]:
    if jax.process_count() == 1:
        return [text]
    padded = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [row.tobytes().decode(errors="replace").rstrip() for row in rows]


def _resolve(coordinator: str) -> tuple[socket.AddressFamily, str, int]:
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise TrainingError(f"--coordinator must be HOST:PORT, got {coordinator!r}")
    with explained(f"cannot resolve --coordinator {coordinator}", OSError, UnicodeError):
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    # Every process must pick the same one, and IPv4 sorts first.
    family, address = min((entry[0], str(entry[4][0])) for entry in found)
    return family, address, int(port)


def _bind_cpu_collectives(host: str, num_processes: int, process_id: int) -> None:
    """Keeps a one-machine run off the network: Gloo would listen on the machine's own address."""
    # JAX has no public setting for this, nor does Gloo read one. Should these names go, the run is
    # refused, which is better than to listen where it was asked not to.
    with explained(
        "this JAX cannot keep a run on loopback", ImportError, AttributeError, TypeError
    ):
        from jaxlib import _jax, xla_client  # pyright: ignore[reportAttributeAccessIssue]
        from orbax.checkpoint import multihost

        client = multihost.get_jax_distributed_client()
        devices = jax.config.values["jax_num_cpu_devices"]
        make_backend = functools.partial(
            xla_client.make_cpu_client,
            distributed_client=client,
            node_id=process_id,
            num_nodes=num_processes,
            collectives=_jax.make_gloo_tcp_collectives(distributed_client=client, hostname=host),
            num_devices=devices if devices >= 0 else None,
        )
    register_backend_factory("cpu", make_backend, priority=0, fail_quietly=False)
