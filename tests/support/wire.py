"""A proxy on loopback between the servers and a test's PostgreSQL, that can cut or hang."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = b"COMMIT\0"


class Wire:
    def __init__(self, database_url):
        self._port = urlsplit(database_url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = database_url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.flowing = threading.Event()
        """While it is clear, connections stay open and no byte passes."""
        self.flowing.set()
        self._cuts = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_next_commit(self, *, delivered):
        """If `delivered`, the database commits and only its answer is lost. Gives an Event."""
        self._cuts.append((delivered, done := threading.Event()))
        return done

    def forget_cuts(self):
        self._cuts.clear()

    def close(self):
        self.flowing.set()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=(client,), daemon=True).start()

    def _connect(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as db:
            for end in (client, db):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = []
            back = threading.Thread(target=self._answers, args=(db, client, doomed), daemon=True)
            back.start()
            try:
                self._requests(client, db, doomed)
            finally:
                _hang_up(db, client)

    def _requests(self, client, database, doomed):
        while data := client.recv(1 << 16):
            self.flowing.wait()
            if COMMIT in data:
                with suppress(IndexError):
                    delivered, done = self._cuts.pop()
                    if not delivered:
                        done.set()
                        return
                    doomed.append(done)
            database.sendall(data)

    def _answers(self, database, client, doomed):
        with suppress(OSError):
            while (data := database.recv(1 << 16)) and not doomed:
                self.flowing.wait()
                client.sendall(data)
        _hang_up(client)
        for done in doomed:
            done.set()


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
