"""An expression's syntax tree, read from the protobuf message that the CEL library serialises.

The message is `ParsedExpr`, of CEL's public `cel/expr/syntax.proto`. Its generated classes come
only with gRPC, so the fields that we read are declared here. Protobuf carries the others along.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from google.protobuf import any_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

_SCHEMA = {
    "ParsedExpr": ["Expr expr 2"],
    "Expr": [
        "Constant const_expr 3",
        "Ident ident_expr 4",
        "Select select_expr 5",
        "Call call_expr 6",
        "CreateList list_expr 7",
        "CreateStruct struct_expr 8",
        "Comprehension comprehension_expr 9",
    ],
    "Constant": [
        "bool bool_value 2",
        "int64 int64_value 3",
        "uint64 uint64_value 4",
        "double double_value 5",
        "string string_value 6",
        "bytes bytes_value 7",
    ],
    "Ident": ["string name 1"],
    "Select": ["Expr operand 1", "string field 2", "bool test_only 3"],
    "Call": ["Expr target 1", "string function 2", "repeated Expr args 3"],
    "CreateList": ["repeated Expr elements 1"],
    "CreateStruct": ["repeated Entry entries 2"],
    "Entry": ["Expr map_key 3", "Expr value 4"],
    "Comprehension": [
        "string iter_var 1",
        "Expr iter_range 2",
        "Expr accu_init 4",
        "Expr loop_condition 5",
        "Expr loop_step 6",
        "Expr result 7",
    ],
}


class Node(NamedTuple):
    """One part of an expression.

    | kind       | value               | children                                           |
    | constant   | the constant        |                                                    |
    | name       | the variable's name |                                                    |
    | field, has | the field's name    | what holds the field                               |
    | call       | the function's name | the arguments, after the receiver if there is one  |
    | list, map  |                     | the items, or the keys and values in turn          |
    | loop       | the item's name     | what is looped over, start, condition, step, result |
    """

    kind: Literal["constant", "name", "field", "has", "call", "list", "map", "loop"]
    value: Any = None
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def terms(condition: Node) -> Iterator[Node]:
    """The parts of `a && b && c`, or the condition itself."""
    if (condition.kind, condition.value) == ("call", "_&&_"):
        for child in condition.children:
            yield from terms(child)
    else:
        yield condition


def plain_path(node: Node) -> tuple[str, ...] | None:
    """The names in `args.order.id`. None for any other kind of expression."""
    if node.kind == "field" and (holder := plain_path(node.children[0])):
        return (*holder, node.value)
    return (node.value,) if node.kind == "name" else None


def read_tree(serialised: bytes, renamed: Mapping[str, str]) -> tuple[Node, bytes]:
    """The tree as it was written, and the serialised expression with functions `renamed`."""
    wrapper, parsed = any_pb2.Any.FromString(serialised), _ParsedExpr()
    parsed.ParseFromString(wrapper.value)
    calls: list[Any] = []
    tree = _node(parsed.expr, calls)
    for call in calls:
        call.function = renamed.get(call.function, call.function)
    wrapper.value = parsed.SerializeToString()
    return tree, wrapper.SerializeToString()


def _node(expr: Any, calls: list[Any]) -> Node:
    """Adds the message of each call that it meets to `calls`."""

    def nodes(*exprs: Any) -> tuple[Node, ...]:
        return tuple(_node(each, calls) for each in exprs if each.ListFields())

    [(field, part)] = expr.ListFields()
    match field.name:
        case "const_expr":
            return Node("constant", next((value for _, value in part.ListFields()), None))
        case "ident_expr":
            return Node("name", part.name.removeprefix("."))
        case "select_expr":
            return Node("has" if part.test_only else "field", part.field, nodes(part.operand))
        case "call_expr":
            calls.append(part)
            return Node("call", part.function, nodes(part.target, *part.args))
        case "list_expr":
            return Node("list", None, nodes(*part.elements))
        case "struct_expr":
            halves = (half for entry in part.entries for half in (entry.map_key, entry.value))
            return Node("map", None, nodes(*halves))
    steps = part.accu_init, part.loop_condition, part.loop_step, part.result
    return Node("loop", part.iter_var, nodes(part.iter_range, *steps))


def _message_class(name: str) -> Any:
    file = FileDescriptorProto(name="syntax.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for declaration in fields:
            *repeated, kind, field_name, number = declaration.split()
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if kind in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_ParsedExpr = _message_class("ParsedExpr")


def paths_read(node: Node, rest: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """What an expression reads, as far as the names are written out."""
    match node:
        case Node("name", name):
            yield (name, *rest)
        case Node("field" | "has", name, (holder,)) | Node(
            "call", "_[_]", (holder, Node("constant", str(name)))
        ):
            yield from paths_read(holder, (name, *rest))
        case _:
            for child in node.children:
                yield from paths_read(child)
