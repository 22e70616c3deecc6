"""Real systems under load, with their default flags and on loopback."""

import contextlib
import http.client
import os
import socket
import subprocess
import threading
import time

import pika

from support import builds
from support.vm import free_port, wait_until


def rabbitmq_home(variant):
    version = "3.12" if variant.release == 25 else "4.2"
    return builds.tool(f"rabbitmq-server-{version}") / "lib/rabbitmq"


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def load(*clients, seconds=100):
    """Each client is a generator that does a little work per step. All must last to the end."""
    stop, steps = threading.Event(), [0] * len(clients)
    deadline = time.monotonic() + seconds

    def drive(index):
        with contextlib.closing(clients[index]) as client:
            while not stop.is_set() and time.monotonic() < deadline:
                next(client)
                steps[index] += 1

    threads = [threading.Thread(target=drive, args=[index]) for index in range(len(clients))]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: all(steps))
        yield
        assert all(thread.is_alive() for thread in threads)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@contextlib.contextmanager
def rabbitmq(variant, directory, *flags):
    """The pid of its start script, and its port."""
    port, epmd_port = free_port(), free_port()
    (directory / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1\n"
    )
    (directory / "plugins").write_text("[].")
    environment = os.environ | {
        "PATH": f"{variant.erl[0].parent}:{os.environ['PATH']}",
        "HOME": str(directory),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
        "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": " ".join(flags),
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(directory / "data"),
        "RABBITMQ_LOG_BASE": str(directory / "log"),
        # The script then becomes the VM, so that ending it ends both.
        "RUNNING_UNDER_SYSTEMD": "true",
    }
    with running(
        [builds.erts(variant.release) / "bin/epmd"], env=environment, stderr=subprocess.DEVNULL
    ):
        wait_until(lambda: is_listening(epmd_port))
        with running(
            [rabbitmq_home(variant) / "sbin/rabbitmq-server"],
            env=environment,
            cwd=directory,
            stdout=subprocess.DEVNULL,
        ) as server:
            wait_until(lambda: server.poll() is not None or is_listening(port))
            assert server.poll() is None
            yield server.pid, port


@contextlib.contextmanager
def _queue(port):
    with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port)) as connection:
        channel = connection.channel()
        channel.queue_declare("orders", durable=True)
        yield channel


def publisher(port):
    persistent = pika.BasicProperties(delivery_mode=2)
    with _queue(port) as channel:
        channel.confirm_delivery()
        while True:
            channel.basic_publish("", "orders", b"x" * 5000, persistent)
            yield


def fill_a_quorum_queue(port, name, messages):
    """A classic queue would keep them on disk."""
    with _queue(port) as channel:
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": "quorum"})
        for _ in range(messages):
            channel.basic_publish("", name, b"x" * 1000)
        wait_until(
            lambda: channel.queue_declare(name, passive=True).method.message_count == messages
        )


def consumer(port):
    with _queue(port) as channel:
        for method, _, _ in channel.consume("orders", inactivity_timeout=0.2):
            if method:
                channel.basic_ack(method.delivery_tag)
            yield


def http_client(port):
    body = " ".join(str(number**3) for number in range(1500))
    while True:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for _ in range(50):
                connection.request("POST", "/orders", body, {"accept-encoding": "gzip"})
                with connection.getresponse() as response:
                    assert response.status == 200
                    response.read()
                yield
