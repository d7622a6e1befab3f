"""Exactly one writer, when the daemon is silent or dies, or the call is interrupted."""

import asyncio
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import offloadd
from tests.integration.python.clients import ACCEPTED
from tests.support.http import read_to_end
from tests.support.net import tcp_pair
from tests.support.wait import PATIENCE


@pytest.fixture
def connection():
    with socket.socket() as connection:
        yield connection


def test_frozen_daemon_never_writes_once_we_have_given_up(client_class, daemon):
    app, browser = tcp_pair()
    with app, browser, client_class(daemon.socket_path, timeout=0.05, backoff=PATIENCE) as client:
        daemon.freeze()
        with pytest.raises(offloadd.NotOffloaded, match=r"^timeout") as raised:
            client.send(app, __file__)
        assert raised.value.queued
        with pytest.raises(offloadd.NotOffloaded, match=r"^backoff"):
            client.send(app, __file__)
        daemon.thaw()
        daemon.get(__file__)
        app.sendall(b"ours")
        app.close()
        assert read_to_end(browser) == (b"ours", True)


def test_sends_resume_after_the_backoff(client_class, daemon):
    app, browser = tcp_pair()
    with app, browser, client_class(daemon.socket_path, timeout=0.05, backoff=0) as client:
        daemon.freeze()
        with pytest.raises(offloadd.NotOffloaded):
            client.send(app, __file__)
        daemon.thaw()
        client.timeout = PATIENCE
        assert client.send(app, __file__).status == 200


@pytest.mark.parametrize("replies", [[], [b"\xc1", b"\x01"], [ACCEPTED]])
def test_daemon_that_dies(client_class, scripted, connection, replies):
    with client_class(scripted.path, timeout=PATIENCE) as client, ThreadPoolExecutor() as pool:
        future = pool.submit(client.send, connection, __file__, notify=True)
        scripted.peer, _ = scripted.listener.accept()
        scripted.peer.recv(1, socket.MSG_PEEK)  # left unread, so that closing resets
        scripted.say(*replies)
        scripted.close()
        if ACCEPTED in replies:
            assert client.wait(future.result()).outcome == "unknown"
        else:
            assert future.exception().reason == "unavailable"


class Interrupt(BaseException):
    pass


@pytest.mark.parametrize("accepted", [False, True])
def test_interrupted_send_is_withdrawn(scripted, connection, accepted):
    def handler(*_):
        if accepted:
            scripted.say(ACCEPTED)
        raise Interrupt

    def interrupt():
        scripted.take_request()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    # In a child, because only a main thread has signal handlers and xdist may not give us one.
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    status = 1
    try:
        signal.signal(signal.SIGUSR1, handler)
        with pytest.raises(Interrupt) as raised:
            threading.Thread(target=interrupt).start()
            offloadd.Client(scripted.path, timeout=PATIENCE).send(connection, __file__)
        assert_withdrawn(scripted, raised.value, accepted)
        status = 0
    finally:
        os._exit(status)


@pytest.mark.parametrize("accepted", [False, True])
def test_cancelled_send_is_withdrawn(scripted, connection, accepted):
    async def send():
        try:
            await offloadd.AsyncClient(scripted.path, timeout=PATIENCE).send(connection, __file__)
        except asyncio.CancelledError as error:
            return error

    async def cancel():
        task = asyncio.ensure_future(send())
        await asyncio.to_thread(scripted.take_request)
        if accepted:
            scripted.say(ACCEPTED)
        task.cancel()
        return await task

    assert_withdrawn(scripted, asyncio.run(cancel()), accepted)


def assert_withdrawn(scripted, error, accepted):
    transfer = offloadd.transfer_of(error)
    assert (transfer and transfer.id) == (ACCEPTED["transfer"] if accepted else None)
    with pytest.raises(BrokenPipeError):
        scripted.say(ACCEPTED)
