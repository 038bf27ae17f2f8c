"""A proxy on loopback between the servers and a test's PostgreSQL, that can cut or hang."""

import re
import socket
import threading
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = b"COMMIT\0"
# A drafted batch is one statement that commits itself. It is prepared once, then bound by name.
PREPARE_DRAFT = re.compile(rb"P....(\w+)\0WITH guard[^\0]*SKIP LOCKED", re.DOTALL)
BIND = re.compile(rb"B....\0(\w+)\0", re.DOTALL)


class Wire:
    def __init__(self, database_url):
        self._port = urlsplit(database_url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = database_url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.flowing = threading.Event()
        """While it is clear, connections stay open and no byte passes."""
        self.flowing.set()
        self.commits = Counter()
        """How many of each kind, "locked" and "drafted", were sent."""
        self._cuts = {"locked": [], "drafted": []}
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_next_commit(self, kind, *, delivered):
        """If `delivered`, the database commits and only its answer is lost. Gives an Event."""
        self._cuts[kind].append((delivered, done := threading.Event()))
        return done

    def forget_cuts(self):
        for cuts in self._cuts.values():
            cuts.clear()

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
        drafts = set()
        while data := client.recv(1 << 16):
            self.flowing.wait()
            if prepared := PREPARE_DRAFT.match(data):
                drafts.add(prepared[1])
            if kind := _commit_in(data, drafts):
                self.commits[kind] += 1
                with suppress(IndexError):
                    delivered, done = self._cuts[kind].pop()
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


def _commit_in(data, drafts):
    if (bound := BIND.match(data)) and bound[1] in drafts:
        return "drafted"
    return "locked" if data.endswith(COMMIT) else None


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
