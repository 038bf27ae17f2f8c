import json
from base64 import b64decode

import pytest

from ledger import merkle

SIZES = 40


def reference_root(leaves):
    if len(leaves) == 1:
        return merkle.leaf_hash(leaves[0])
    middle = max(2**power for power in range(20) if 2**power < len(leaves))
    return merkle.node_hash(reference_root(leaves[:middle]), reference_root(leaves[middle:]))


@pytest.fixture(scope="module")
def tree():
    leaves = [b"%d" % number for number in range(SIZES)]
    frontier, stored, roots = merkle.Frontier(), [], [merkle.EMPTY_ROOT]
    for leaf in leaves:
        stored.append([merkle.leaf_hash(leaf), *merkle.split_hashes(frontier.append(leaf))])
        roots.append(frontier.root())

    def prove(spans):
        return [merkle.span_hash(span, lambda last, level: stored[last][level]) for span in spans]

    return leaves, roots, prove


def corruptions(proof):
    yield [*proof, bytes(32)]
    for index in range(len(proof)):
        yield [*proof[:index], bytes(32), *proof[index + 1 :]]
        yield [*proof[:index], *proof[index + 1 :]]


def test_the_frontier_gives_the_root_of_the_definition(tree):
    leaves, roots, _ = tree

    assert roots[1:] == [reference_root(leaves[:size]) for size in range(1, SIZES + 1)]


def test_every_inclusion_proof_holds_and_no_corruption_of_one_does(tree):
    leaves, roots, prove = tree
    for size in range(1, SIZES + 1):
        for index in range(size):
            digest, proof = (
                merkle.leaf_hash(leaves[index]),
                prove(merkle.inclusion_spans(index, size)),
            )
            merkle.check_inclusion(digest, index, size, proof, roots[size])
            for bad in corruptions(proof):
                with pytest.raises(merkle.BadProof):
                    merkle.check_inclusion(digest, index, size, bad, roots[size])


def test_every_consistency_proof_holds_and_no_corruption_of_one_does(tree):
    _, roots, prove = tree
    for size in range(1, SIZES + 1):
        for old in range(1, size + 1):
            proof = prove(merkle.consistency_spans(old, size))
            merkle.check_consistency(old, size, proof, roots[old], roots[size])
            for bad, old_root in [
                *((each, roots[old]) for each in corruptions(proof)),
                (proof, b""),
            ]:
                with pytest.raises(merkle.BadProof):
                    merkle.check_consistency(old, size, bad, old_root, roots[size])


def test_the_public_tree_roots(shared):
    vectors = json.loads((shared / "vectors/rfc6962/tree.json").read_text())
    frontier = merkle.Frontier()
    roots = [frontier.root().hex()]
    for leaf in vectors["leaf_inputs_hex"]:
        frontier.append(bytes.fromhex(leaf))
        roots.append(frontier.root().hex())

    assert roots == vectors["root_hex_by_size"]


@pytest.mark.parametrize("kind", ["inclusion", "consistency"])
def test_the_public_proofs(shared, kind):
    def fails(case):
        proof = [b64decode(each) for each in case["proof"] or ()]
        try:
            if kind == "inclusion":
                leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
                merkle.check_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)
            else:
                roots = b64decode(case["root1"]), b64decode(case["root2"])
                merkle.check_consistency(case["size1"], case["size2"], proof, *roots)
        except merkle.BadProof:
            return True
        return False

    lines = (shared / f"vectors/rfc6962/{kind}.jsonl").read_text().splitlines()
    cases = list(map(json.loads, lines))

    assert len(cases) == 98
    assert [case["file"] for case in cases if fails(case) != case["wantErr"]] == []
