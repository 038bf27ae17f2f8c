"""Actions as CSV that a spreadsheet shows as it is: no formula, and no id turned into a number."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from approvals.action import Action
from authz.scope import Scope
from foureyes.engine.reader import Reader
from foureyes.service.masks.lookup import mask_for, want_masks
from foureyes.service.masks.mask import Mask
from foureyes.service.views import payload_seqs
from foureyes.visible_text import visible
from ledger import codec
from ledger.stream import entries
from projections.action_rows import read_actions
from projections.filters import Criteria
from projections.replay import Progress
from projections.search import actions_with_events_by

MAX_CELL_UNITS = 32_000
"""Excel keeps 32,767 UTF-16 units of a cell, and spills the rest into new rows."""
ACTIONS_AT_ONCE = 100

COLUMNS = (
    *("action_id", "created_at", "updated_at", "status", "tool", "risk", "agent", "on_behalf_of"),
    *("request_id", "business_id", "related_ids", "policy_version", "tier", "rules", "revision"),
    *("approved_by", "rejected_by", "resolved_by", "erased", "arguments", "reason", "comments"),
    *("result", "labels", "approved_at", "rejected_at"),
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+"
# A formula, or what a spreadsheet would take for a number, date, time, truth value or error.
_MISREAD = re.compile(
    rf"\s*['=+\-@＝＋－＠]|#[a-z/0]+[!?]?$|(?:true|false)$"
    rf"|(?=.*\d)(?:[\d\s.,:/%$€£¥()+\-年月日]|{_MONTH}|(?<=[\d\s.])(?:[et]|[ap]m?))++$",
    re.IGNORECASE,
)
# Where the list separator is a semicolon, a spreadsheet starts a cell there, quoted or not.
_INNER_FORMULA = re.compile(r'([;\t\n][ "]{0,8})(?=[=+\-@])')


def lines(reader: Reader, scope: Scope, wanted: Criteria, progress: Progress) -> Iterator[bytes]:
    # Without the mark, Excel reads the file in the machine's legacy encoding.
    yield BOM_UTF8 + _line(COLUMNS)
    size = reader.log.head().size
    for rows in actions_with_events_by(reader.workspace, scope, wanted).pages():
        for first in range(0, len(rows), ACTIONS_AT_ONCE):
            page = read_actions(reader.log, dict(rows[first : first + ACTIONS_AT_ONCE]).values())
            want_masks(reader, page)
            masks = {
                seq: mask
                for action, mask in ((each, mask_for(reader, each)) for each in page)
                for seq in payload_seqs(action)
                if seq is not None
            }
            bodies = entries(reader.log, sorted(masks))
            texts = {seq: _texts(body, masks[seq]) for seq, _, body, _ in bodies if body}
            yield from (_line(_row(reader.current(action), texts)) for action in page)
        progress(rows[-1][0], size)


def cell(text: str | None) -> str:
    """An apostrophe in front makes it text. Drop the first one, if any, to get the value back."""
    if not text:
        return ""
    text = _INNER_FORMULA.sub(r"\1'", visible(text, keep="\n\t"))
    if (
        len(text) > MAX_CELL_UNITS // 2
        and len(units := text.encode("utf-16-le")) > MAX_CELL_UNITS * 2
    ):
        text = units[: MAX_CELL_UNITS * 2].decode("utf-16-le", "ignore") + " [cut: see a bundle]"
    return f"'{text}" if text[0] in "\t\n" or _MISREAD.match(text[:300]) else text


def _texts(body: str, mask: Mask | None) -> dict[str, str]:
    """Each field of a payload, and no more of it than a cell could hold."""
    payload = codec.loads(body)
    if mask and mask.may_change(body):
        payload = mask.payload(payload)
    return {
        name: (value if isinstance(value, str) else codec.dumps(value).decode())[
            : MAX_CELL_UNITS + 1
        ]
        for name, value in payload.items()
        if name in ("arguments", "reason", "comment", "result") and value is not None
    }


def _row(action: Action, texts: dict[Any, dict[str, str]]) -> list[object]:
    def field(seq: int | None, name: str) -> str | None:
        return texts.get(seq, {}).get(name)

    def voters(decision: str) -> str:
        cast = (vote for vote in action.votes if vote.decision == decision)
        return cell(", ".join(v.voter + (f" for {v.lender}" if v.lender else "") for v in cast))

    def times(decision: str) -> str:
        return ", ".join(_time(vote.time) for vote in action.votes if vote.decision == decision)

    decision = action.decision
    commented = dict.fromkeys([*(vote.seq for vote in action.votes), action.comment_seq])
    return [
        *(action.id, _time(action.created_at), _time(action.updated_at), action.status),
        *(cell(action.tool), decision.risk, cell(action.owner), cell(action.on_behalf_of)),
        *map(cell, (action.request_id, action.business_id, ", ".join(action.related_ids))),
        *(decision.policy_version, decision.tier),
        cell(", ".join(reason.name or reason.code for reason in decision.reasons)),
        *(action.revision, voters("approve"), voters("reject"), cell(action.resolved_by)),
        "no" if action.seq in texts else "yes",
        cell(field(action.arguments_seq, "arguments")),
        cell(field(action.seq, "reason")),
        cell("\n".join(filter(None, (field(seq, "comment") for seq in commented)))),
        cell(field(action.result_seq, "result")),
        cell(", ".join(f"{name}:{value or ''}" for name, value in action.labels.items())),
        *(times("approve"), times("reject")),
    ]


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def _line(values: Any) -> bytes:
    csv.writer(text := io.StringIO()).writerow(values)
    return text.getvalue().encode()
