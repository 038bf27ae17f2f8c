"""YAML read for people: exact numbers, every value's line, and all mistakes reported at once."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from authz.errors import Invalid, TooLarge

MAX_CHARACTERS = 1 << 20
MAX_VALUES = 500_000
MAX_DEPTH = 64

Path = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

# The scalars of YAML 1.2. In 1.1, which PyYAML builds, `no` is false and `010` is eight.
_CONSTANTS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}")
_FRACTION = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_LOOKALIKE = re.compile("[：，\u3000\u00a0“”]")
_RETYPE = "Replace full-width punctuation and no-break spaces with plain ones"


class Finding(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class BadDocument(Invalid):
    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = sorted(set(findings))
        super().__init__(
            "bad_file",
            "\n".join(["The file was refused, and nothing changed.", *map(str, self.findings)]),
            errors=[finding._asdict() for finding in self.findings],
        )


class Document:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise TooLarge("too_large", "The file is over 1 MiB. Make it smaller.")
        self.findings: list[Finding] = []
        self._lines: dict[Path, int] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._deepest = 0
        try:
            self.data = self._read(yaml.parse(text, yaml.CSafeLoader))
        except yaml.MarkedYAMLError as error:
            raise BadDocument([_syntax_finding(error, text)]) from None
        except (yaml.YAMLError, UnicodeError):
            bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
            line = text.count("\n", 0, bad.start() if bad else 0) + 1
            raise BadDocument(
                [Finding(line, "a control character. Remove it, and save the file as UTF-8.")]
            ) from None

    def finding(self, path: Path, message: str) -> Finding:
        known = next(
            (path[:end] for end in range(len(path), 0, -1) if path[:end] in self._lines), ()
        )
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        return Finding(self._lines.get(known, 1), f"{where[1:]}: {message}" if where else message)

    def validate(self, model: type[Model], context: Any = None) -> Model:
        """The data as `model`, or `BadDocument` with these mistakes and those already found."""
        try:
            valid = model.model_validate(self.data, context=context)
        except ValidationError as error:
            self.findings += [
                self.finding(tuple(part for part in each["loc"] if part != "[key]"), _explain(each))
                for each in error.errors()
            ]
        if self.findings:
            raise BadDocument(self.findings)
        return valid

    def _read(self, events: Iterator[Any]) -> Any:
        documents = []
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                if (data := self._value(next(events), events, ())) is not None:
                    documents.append(data)
                if len(documents) > 1:
                    self._refuse(event, "a second document starts here. Remove the `---`.")
        return documents[0] if documents else None

    def _value(self, event: Any, events: Iterator[Any], path: Path) -> Any:
        self._lines.setdefault(path, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(event, f"*{event.anchor} names no anchor. Quote it if it is text.")
            value, count, depth = self._anchors[str(event.anchor)]
            self._spend(event, count, len(path) + depth)
            return value
        before, outer_deepest, self._deepest = self._values, self._deepest, 0
        self._spend(event, 1 + len(getattr(event, "value", "")) // 64, len(path))
        if event.tag is not None:
            self._refuse(event, f"{event.tag} is read as a YAML tag. Put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                value.append(self._value(item, events, (*path, len(value))))
        else:
            value = self._mapping(events, path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before, self._deepest - len(path)
        self._deepest = max(self._deepest, outer_deepest)
        return value

    def _mapping(self, events: Iterator[Any], path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                self._refuse(key, "a key must be plain text. Put it in quotes.")
            here, line = (*path, key.value), key.start_mark.line + 1
            if key.value in mapping:
                message = f"{key.value!r} is already on line {self._lines[here]}. Keep one."
                self.findings.append(Finding(line, message))
            self._lines[here] = line
            mapping[key.value] = self._value(next(events), events, here)
        merged = mapping.get("<<")
        for base in merged if isinstance(merged, list) else [merged]:
            if isinstance(base, dict):
                mapping.pop("<<", None)
                mapping = base | mapping
        return mapping

    def _spend(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > MAX_VALUES:
            self._refuse(event, f"more than {MAX_VALUES:,} values. Use fewer aliases.")
        if depth > MAX_DEPTH:
            self._refuse(event, f"nested more than {MAX_DEPTH} levels deep. Flatten it.")

    def _refuse(self, event: Any, message: str) -> None:
        raise BadDocument([*self.findings, Finding(event.start_mark.line + 1, message)])


def _plain_scalar(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return Decimal(text) if _FRACTION.fullmatch(text) else text


def _syntax_finding(error: yaml.MarkedYAMLError, text: str) -> Finding:
    line = error.problem_mark.line if error.problem_mark else 0
    lines = text.split("\n")
    source = "".join(lines[line : line + 1])
    hint = "Check the indentation, brackets and quotes."
    if "\t" in source:
        hint = "Indent with spaces, not tabs."
    elif "alias" in (error.context or ""):
        hint = 'Put a pattern that starts with * in quotes: "*".'
    elif source.startswith("```"):
        hint = "Remove the lines of ``` around the text."
    # A colon that was not seen as one makes the parser stumble only on the next line.
    elif _LOOKALIKE.search("".join(lines[max(line - 1, 0) : line + 1])):
        hint = f"{_RETYPE}, on this line and the one before."
    return Finding(line + 1, f"not valid YAML: {error.problem}. {hint}")


def retyping_hint(read: object) -> str:
    """A sentence to append, if a key or value holds punctuation that only looks like YAML's."""
    return f" {_RETYPE}." if isinstance(read, str) and _LOOKALIKE.search(read) else ""


def _explain(error: ErrorDetails) -> str:
    read = error["loc"][-1] if error["type"] == "extra_forbidden" else error["input"]
    return _cause(error) + retyping_hint(read)


def _cause(error: ErrorDetails) -> str:
    match error["type"]:
        case "extra_forbidden":
            return "unknown key. Remove it, or correct its spelling or indentation."
        case "missing":
            return "missing. Add it."
        case "value_error":
            return str(error["ctx"]["error"])
        case "literal_error":
            return f"{error['input']!r} is not allowed. Use {error['ctx']['expected']}."
        case "model_type" | "dict_type":
            return "should be a mapping of `key: value` pairs, with a space after each colon."
        case "list_type":
            return "should be a list, such as [a, b]."
        case "string_type":
            return "should be text. Put it in quotes."
    return error["msg"].removeprefix("Input ") + "."
