"""The most steps that an expression can take, worked out from the sizes of its inputs.

A step is about 0.2 µs of work. The prices here were measured on the CEL library, and are rounded
up. They depend on no clock, so every server and every simulation gets the same answer.
"""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

from authz.cel_runtime import TIME_IN_ZONE
from authz.cel_syntax import Node

CHARACTERS_PER_UNIT = 64

Shape = tuple[tuple[int, int], ...]
"""A value's size, then that of its largest items, of theirs, and so on.

Each is a length and a weight. The weight counts every value inside, and text by the unit.
"""
Shapes = Mapping[tuple[str, str], Shape]
"""By variable and field. The field is "" for a whole variable."""

SCALAR: Shape = ((0, 1),)

_START_STEPS = 50
_NODE_STEPS = 0.2
_LOGIC = {"_&&_", "_||_", "!_", "@not_strictly_false"}
_ARITHMETIC = {"_-_", "_*_", "_/_"}
_SEARCHES = {"contains", "indexOf", "lastIndexOf"}
_RUNNING_RESULT = "@result"


def shape_of(value: Any) -> Shape:
    """Rounded up a little, so that calls of nearly one size share a remembered price."""
    kind = type(value)
    if kind is not dict and kind is not list:
        if kind is not str or len(value) < CHARACTERS_PER_UNIT:
            return SCALAR
        return ((0, _rounded(1 + len(value) // CHARACTERS_PER_UNIT)),)
    levels: list[list[int]] = []
    _measure(value, levels, 0)
    return tuple([(_rounded(length), _rounded(weight)) for length, weight in levels])


def most_steps(tree: Node, inputs: Shapes) -> int:
    handing_over = sum(map(_weight, inputs.values()))
    return int(_START_STEPS + handing_over + _price(tree, inputs)[0])


def _measure(container: Any, levels: list[list[int]], depth: int) -> int:
    """Gives the container's weight, and raises `levels` to its size and its items' sizes."""
    while len(levels) < depth + 2:
        levels.append([0, 1])
    own, inner, weight = levels[depth], levels[depth + 1], 1
    for item in (*container, *container.values()) if type(container) is dict else container:
        kind = type(item)
        if kind is dict or kind is list:
            weight += _measure(item, levels, depth + 1)
        elif kind is str and (units := len(item) // CHARACTERS_PER_UNIT):
            weight += 1 + units
            inner[1] = max(inner[1], 1 + units)
        else:
            weight += 1
    own[:] = max(own[0], len(container)), max(own[1], weight)
    return weight


def _rounded(number: int) -> int:
    if number < 16:
        return number
    dropped = number.bit_length() - 4
    return -(-number >> dropped) << dropped


def _price(node: Node, names: Shapes) -> tuple[float, Shape]:
    """The steps that it takes, and the largest value that it can give."""
    if node.kind == "constant":
        return _NODE_STEPS, shape_of(node.value)
    if node.kind == "name":
        return _NODE_STEPS, names.get((node.value, ""), SCALAR)
    if node.kind == "loop":
        return _price_loop(node, names)
    if node.kind == "field" and (holder := node.children[0]).kind == "name":
        whole = _item(names.get((holder.value, ""), SCALAR))
        return 1, _largest([whole, names.get((holder.value, node.value), SCALAR)])
    priced = [_price(child, names) for child in node.children]
    steps, shapes = sum(steps for steps, _ in priced), [shape for _, shape in priced]
    if node.kind == "call":
        own, shape = _price_call(node, shapes)
        return steps + own, shape
    if node.kind in ("field", "has"):
        return steps + 1, _item(shapes[0]) if node.kind == "field" else SCALAR
    whole = ((len(shapes), 1 + sum(map(_weight, shapes))), *_largest(shapes))
    return steps + 1 + len(shapes), whole


def _price_loop(node: Node, names: Shapes) -> tuple[float, Shape]:
    over, start, condition, step, _ = node.children
    steps, looped = _price(over, names)
    turns = looped[0][0]
    inner = {**names, (node.value, ""): _item(looped), (_RUNNING_RESULT, ""): SCALAR}
    step_steps, added = _price(step, inner)
    steps += turns * (_price(condition, inner)[0] + step_steps)
    if start.kind != "list":
        return steps, SCALAR
    # `map` and `filter` copy what they have gathered at every turn.
    return steps + turns * turns / 8, ((turns, 1 + turns * _weight(added)), *added[1:])


def _price_call(node: Node, shapes: list[Shape]) -> tuple[float, Shape]:
    function, weights = node.value, [_weight(shape) for shape in shapes] or [1]
    first, last, total = weights[0], weights[-1], sum(weights)
    if function in _LOGIC:
        return _NODE_STEPS, SCALAR
    if function in ("_<_", "_<=_", "_>_", "_>=_"):
        return min(weights) / 2, SCALAR
    if function in ("_==_", "_!=_"):
        return 2 * total, SCALAR
    if function == "@in":
        return 15 + total / 5, SCALAR
    if function == "sum":
        return 15 + 8 * total, SCALAR
    if function == TIME_IN_ZONE:
        return 60 + total, SCALAR
    if function in _ARITHMETIC:
        return 15, SCALAR
    if function == "_+_":
        length = sum(shape[0][0] for shape in shapes)
        return 15 + total, ((length, total), *_largest(shapes)[1:])
    if function == "_[_]":
        return 1 + last, _item(shapes[0])
    if function in ("_?_:_", "dyn"):
        return _NODE_STEPS, _largest(shapes)
    if function in _SEARCHES:
        return 4 * first * max(weights[1:], default=1), SCALAR
    if function == "matches":
        # The pattern is compiled at each use, and one that a call supplies may be of any kind.
        compiling = 120 if node.children[-1].kind == "constant" else 5000
        return (compiling + 4 * first) * last, SCALAR
    characters = first * CHARACTERS_PER_UNIT
    if function == "split":
        return characters * last, ((characters, characters + first), (0, first))
    if function == "replace" and len(weights) > 2:
        new = node.children[2].value if node.children[2].kind == "constant" else None
        growth = 1 + (len(new) if isinstance(new, str) else weights[2] * CHARACTERS_PER_UNIT)
        return first * (4 * weights[1] + growth), ((0, first * growth),)
    if function == "join":
        total += shapes[0][0][0] * (last if len(shapes) > 1 else 0)
    return 3 + total, SCALAR if function == "size" else ((0, total),)


def _weight(shape: Shape) -> int:
    return shape[0][1]


def _item(shape: Shape) -> Shape:
    return shape[1:] or SCALAR


def _largest(shapes: Iterable[Shape]) -> Shape:
    return tuple(
        (max(length for length, _ in level), max(weight for _, weight in level))
        for level in zip_longest(*shapes, fillvalue=(0, 1))
    )
