"""`foureyes` with guards broken on purpose, to show that the checker notices each."""

import itertools
import sys


def claim_once():
    from approvals import execution

    execution._hash = lambda claim_id: "every claim looks like the winner's"


def quorum():
    from approvals import execution, votes

    votes.suffice = execution.suffice = lambda *given: True


def limit():
    from projections.history import StoredHistory

    StoredHistory.total = lambda *arguments: 0


def durability():
    from foureyes.engine import committer

    commit, turns = committer.commit, itertools.cycle([False] * 9 + [True])
    committer.commit = lambda link: link.connection.rollback() if next(turns) else commit(link)
    committer.Witness.guard = lambda *given: None


def kafka():
    from foureyes.relay.kafka_producer import Producer

    publish = Producer.publish
    Producer.publish = lambda self, records: publish(self, records[1:])


def projection():
    from projections import workspace

    row = workspace.action_row
    workspace.action_row = lambda *given: (*row(*given)[:8], "read", *row(*given)[9:])


GUARDS = {
    each.__name__: each for each in (claim_once, quorum, limit, durability, kafka, projection)
}

if __name__ == "__main__":
    from foureyes.cli.main import main

    for name in sys.argv.pop(1).split(","):
        GUARDS[name]()
    main()
