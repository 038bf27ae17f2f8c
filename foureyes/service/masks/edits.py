"""Putting the real values back into arguments that a person edited while they were masked."""

from collections import Counter, defaultdict, deque
from typing import Any

from authz.values import canonical, same
from foureyes.errors import Invalid
from foureyes.service.masks.mask import Mask
from foureyes.service.masks.recurrence import STARS


def with_real_values(sent: dict[str, Any], real: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """Raises if stars would be left where it is not certain which value they stand for."""
    shown = mask.field("arguments", real)
    return sent if shown is real else _restored(sent, shown, real, mask, "arguments")


def _restored(sent: Any, shown: Any, real: Any, mask: Mask, name: str) -> Any:
    if same(sent, shown) or same(sent, real):
        return real
    if isinstance(sent, dict) and isinstance(real, dict):
        real_names, restored = dict(zip(shown, real, strict=True)), {}
        for key, value in sent.items():
            real_name = real_names.get(key, key)
            old = real.get(real_name)
            restored[real_name] = _restored(value, shown.get(key, old), old, mask, key)
        return restored
    if isinstance(sent, list) and isinstance(real, list):
        return _restored_items(sent, shown, real, mask, name)
    if isinstance(sent, str) and isinstance(real, str):
        return _restored_text(sent, real, mask, name)
    if STARS in canonical(sent):
        raise _unclear(name)
    return sent


def _restored_items(
    sent: list[Any], shown: list[Any], real: list[Any], mask: Mask, name: str
) -> list[Any]:
    """Items that were left as they were may have moved. One that was changed must not have."""
    forms, places = list(map(canonical, sent)), defaultdict[str, deque[int]](deque)
    for place, item in enumerate(shown):
        places[canonical(item)].append(place)
    for form, count in Counter(forms).items():
        alike = places.get(form, ())
        if count != len(alike) and len({canonical(real[place]) for place in alike}) > 1:
            raise _unclear(name)
    origins: list[int | None] = []
    for form in forms:
        origins.append(places[form][0] if form in places else None)
        places.get(form, deque()).rotate(-1)
    in_place = len(sent) == len(real) and all(o in (None, n) for n, o in enumerate(origins))
    restored = []
    for place, (item, origin) in enumerate(zip(sent, origins, strict=True)):
        if origin is not None:
            restored.append(real[origin])
        elif in_place and STARS in forms[place]:
            restored.append(_restored(item, shown[place], real[place], mask, name))
        else:
            restored.append(_restored(item, None, None, mask, name))
    return restored


def _restored_text(sent: str, real: str, mask: Mask, name: str) -> str:
    """Text in which a masked value recurs, and whose other words were changed."""
    meanings: dict[str, set[str]] = {}
    for start, end, secret in mask.secrets.find(real):
        meanings.setdefault(secret.masked, set()).add(real[start:end])
    if STARS in real:
        meanings.setdefault(STARS, set()).add(STARS)
    pieces, done = list[str](), 0
    while (stars := sent.find(STARS, done)) >= 0:
        # What `Secret.masked` keeps before and after the stars, the most first.
        spans = (
            (stars - head, stars + len(STARS) + tail) for head, tail in ((3, 4), (0, 2), (0, 0))
        )
        start, end = next(((a, b) for a, b in spans if a >= done and sent[a:b] in meanings), (0, 0))
        values = meanings.get(sent[start:end], set())
        # Stars with another digit beside them are a mistyped value, not the one that was masked.
        edges = sent[max(start - 1, 0) : start] + sent[end : end + 1]
        piece = sent[max(start - 1, 0) : start] + "".join(values) + sent[end : end + 1]
        if len(values) != 1 or (
            any(e.isascii() and e.isalnum() for e in edges) and piece not in real
        ):
            raise _unclear(name)
        pieces += (sent[done:start], *values)
        done = end
    return "".join([*pieces, sent[done:]])


def _unclear(name: str) -> Invalid:
    return Invalid(
        "masked_edit",
        f"{name[:100]}: it is not clear which value {STARS} stands for here. Leave a masked value "
        "exactly as it was shown, or replace it with a whole new one.",
    )
