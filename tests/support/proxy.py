"""A loopback relay that can lose a reply after the request has got through."""

import contextlib
import socket
import threading


class LossyProxy:
    def __init__(self, target_port):
        self.target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._trigger = None
        self._lock = threading.Lock()
        self.dropped = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_reply_to(self, marker):
        """Pass on the next request that holds `marker`, then cut its connection unanswered."""
        self.dropped.clear()
        self._trigger = marker

    def close(self):
        _cut(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        doomed = threading.Event()

        def upstream():
            with contextlib.suppress(OSError):
                while data := client.recv(1 << 18):
                    with self._lock:
                        if self._trigger is not None and self._trigger in data:
                            self._trigger = None
                            doomed.set()
                    target.sendall(data)
            with contextlib.suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.target_port)) as target,
        ):
            for end in (client, target):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=upstream, daemon=True).start()
            while (data := target.recv(1 << 18)) and not doomed.is_set():
                client.sendall(data)
        _cut(client)
        if doomed.is_set():
            self.dropped.set()


def _cut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
