"""A PostgreSQL server of our own, from the binaries on this machine."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

HOW_TO_GET_IT = "PostgreSQL is not installed. On Debian: apt-get install postgresql"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def binaries():
    """The folder that holds initdb, or None. Put another version on PATH to test that one."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: p.parts[-3])
    found = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, *settings, standby_of=None):
        self.bin = binaries()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="foureyes-postgres-"))
        self.settings = settings
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        if standby_of:
            source = ["-d", standby_of.url("postgres"), "-R", "--checkpoint=fast", "--no-sync"]
            self.run("pg_basebackup", "-D", "data", *source)
        else:
            options = ["-U", "foureyes", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
            self.run("initdb", "-D", "data", *options)
        self.start()

    def run(self, program, *arguments):
        command = [self.bin / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        settings = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        options = " ".join(f"-c {each}" for each in (*settings, *self.settings))
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def stop(self, mode="immediate"):
        self.run("pg_ctl", "stop", "-D", "data", "-m", mode)

    def url(self, database):
        return f"postgresql://foureyes@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_databases(self):
        """So that cleaning up after one benchmark does not slow the next."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            ours = "SELECT datname FROM pg_database WHERE datname LIKE 'test%'"
            for (name,) in connection.execute(ours).fetchall():
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def close(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)
