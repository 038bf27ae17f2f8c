"""The process in which a server runs a simulation: a job on stdin, and the report on stdout."""

import os
import sys
import threading


def main() -> None:
    # Before the imports, which are a second of work themselves.
    if hasattr(os, "nice"):
        os.nice(19)
    line = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_the_server, daemon=True).start()

    from foureyes.service.service import Service, system
    from foureyes.service.simulation import Candidate, simulate
    from foureyes.settings import Settings
    from ledger import codec

    job = codec.loads(line)
    service = Service(Settings(home=job["home"], database_url=job["database_url"]))
    with service.read(system(job["tenant"], "simulation")) as reader:
        sys.stdout.buffer.write(codec.dumps(simulate(reader, Candidate(**job["candidate"]))))
    service.close()


def _end_with_the_server() -> None:
    """The server holds stdin open for as long as it wants the answer."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
