"""Check a foureyes bundle's signature, tree and payload hashes, with nothing of foureyes.

    python verify_bundle.py BUNDLE KEY

It follows docs/ledger-format.md, and needs only the `cryptography` package.
"""

import json
import sys
from base64 import b64decode
from datetime import datetime
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def require(condition, problem):
    if not condition:
        sys.exit(f"FAILED: {problem}")


def open_checkpoint(note, key):
    name, key_id, material = key.strip().split("+", 2)
    text, _, signatures = note.rpartition("\n\n")
    origin, size, root = text.split("\n")[:3]
    require(origin.split("/restore.")[0] == name, "the checkpoint is of another log")
    for line in signatures.splitlines():
        _, signer, encoded = line.split(" ")
        signature = b64decode(encoded)
        if (signer, signature[:4].hex()) == (name, key_id):
            public = Ed25519PublicKey.from_public_bytes(b64decode(material)[1:])
            try:
                public.verify(signature[4:], f"{text}\n".encode())
            except InvalidSignature:
                break
            return int(size), b64decode(root)
    sys.exit("FAILED: the key did not sign this checkpoint")


def is_before(time, bound):
    return datetime.fromisoformat(time) < datetime.fromisoformat(bound)


def verify(lines, key):
    header = json.loads(next(lines))
    signed_size, signed_root = open_checkpoint(header["checkpoint"], key)
    since, until = ((header["selection"] or {}).get(name) for name in ("since", "until"))
    promised = ended = gap = hole = False
    stack, size, events, withheld = [], 0, 0, 0
    for entry in map(json.loads, lines):
        level, node = entry.get("level", 0), bytes.fromhex(entry["hash"])
        require(size % 2**level == 0, f"the subtree at {size} is out of place")
        if "envelope" in entry:
            leaf, envelope = entry["envelope"].encode(), json.loads(entry["envelope"])
            require(sha256(b"\x00" + leaf).digest() == node, f"event {size} was changed")
            require((envelope["seq"], level) == (size, 0), f"event {size} is out of place")
            if "payload" in entry:
                salt = bytes.fromhex(entry["salt"])
                digest = sha256(salt + entry["payload"].encode()).hexdigest()
                right = len(salt) == 16 and digest == envelope.get("payload_hash")
                require(right, f"the payload of event {size} was changed")
            events += 1
            withheld += entry.get("withheld", False)
            if envelope["type"] == "log.exported" and envelope["data"].get("whole_period"):
                promised |= envelope["data"]["selection"] == header["selection"]
            hole |= gap and not (since and is_before(envelope["time"], since))
            gap, ended = False, bool(until) and not is_before(envelope["time"], until)
        else:
            gap = not ended
        size += 2**level
        while stack and stack[-1][0] == level:
            level, node = level + 1, sha256(b"\x01" + stack.pop()[1] + node).digest()
        stack.append((level, node))
    require(size == signed_size, f"the bundle covers {size} of {signed_size} events")
    root = stack.pop()[1]
    while stack:
        root = sha256(b"\x01" + stack.pop()[1] + root).digest()
    require(root == signed_root, "the events do not give the signed root")
    require(not (promised and (gap or hole)), "events that may be of the period are left out")
    print(f"OK: {events} events of a signed log of {size}")
    if promised:
        print(f"Complete from {since or 'the start'} up to {until if ended else 'the end'}")
    if withheld:
        print(f"Payloads withheld for their masked values, and not checked: {withheld}")


if __name__ == "__main__":
    require(len(sys.argv) == 3, "give a bundle and a key")
    with open(sys.argv[1], encoding="utf-8") as bundle:
        verify(bundle, sys.argv[2])
