"""An agent's process, forked from one that has already imported the frameworks."""

import importlib
import multiprocessing
import os

from foureyes_sdk import Client

FRAMEWORKS = ["langchain", "openai_agents", "pydantic_ai"]

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([f"tests.sdk.runtimes.with_{name}" for name in FRAMEWORKS])


def runtime(framework):
    return importlib.import_module(f"tests.sdk.runtimes.with_{framework}")


class AgentProcess:
    def __init__(self, framework, environment, request_id, folder, turns, **options):
        self._answers, sender = _processes.Pipe(duplex=False)
        arguments = (sender, framework, environment, request_id, folder, turns, options)
        self.process = _processes.Process(target=_main, args=arguments, daemon=True)
        self.process.start()
        sender.close()

    def told(self):
        with self._answers:
            answer = self._answers.recv()
        self.process.join()
        return answer


def _main(sender, framework, environment, request_id, folder, turns, options):
    os.environ.update(environment)
    with Client() as gate, gate.request(request_id, on_behalf_of="raj"):
        answer = runtime(framework).run(gate, folder, turns, **options)
    sender.send(answer)
