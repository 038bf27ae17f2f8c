"""A period's report as files: a bundle, a CSV file, and a page that tells what they hold."""

from collections.abc import Callable, Iterator
from datetime import datetime
from hashlib import sha256
from io import RawIOBase
from itertools import groupby
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo
from zoneinfo import ZoneInfo

from foureyes.service.audit.exports import exporting
from foureyes.service.report import Contents, ReportRequest
from foureyes.service.service import Service
from foureyes.service.terms import Caller, codec, describe_where
from foureyes.words.phrases import plain_templates

PAGE, CSV, BUNDLE = FILES = ("report.html", "actions.csv", "bundle.jsonl")
MAX_VALUE_CHARACTERS = 200


def report_chunks(
    service: Service,
    caller: Caller,
    wanted: ReportRequest,
    recorded_at: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[tuple[str, bytes]]:
    """The files in pieces, each with its file's name. All are read in one snapshot."""
    zone, digests = ZoneInfo(wanted.zone), {BUNDLE: sha256(), CSV: sha256()}

    def clock(time: datetime | str) -> str:
        time = datetime.fromisoformat(time) if isinstance(time, str) else time
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"

    with exporting(service, caller.tenant, wanted.as_export(), recorded_at) as export:
        for name, chunks in ((BUNDLE, export.bundle(progress)), (CSV, export.csv(progress))):
            for chunk in chunks:
                digests[name].update(chunk)
                yield name, chunk
        page = plain_templates(wanted.language).get_template("report_file.html")
        text = page.render(
            contents=Contents(export),
            record=export.reader.log.envelopes([recorded_at])[recorded_at],
            reach=[describe_where(each) for each in export.scope.wheres("audit")],
            checkpoint=export.note,
            digests={name: digest.hexdigest() for name, digest in digests.items()},
            period=export.wanted,
            zone=wanted.zone,
            language=wanted.language,
            clock=clock,
            brief=_brief,
        )
    yield PAGE, text.encode()


def report_archive(
    service: Service, caller: Caller, wanted: ReportRequest, recorded_at: int
) -> Iterator[bytes]:
    """The same files as one ZIP file, which is sent as it is made."""
    made = _Pieces()
    with ZipFile(made, "w", ZIP_DEFLATED) as archive:
        chunks = report_chunks(service, caller, wanted, recorded_at)
        for name, pieces in groupby(chunks, key=lambda each: each[0]):
            entry = ZipInfo(name, datetime.now(ZoneInfo(wanted.zone)).timetuple()[:6])
            entry.compress_type = ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                for _, piece in pieces:
                    file.write(piece)
                    yield made.take()
    yield made.take()


class _Pieces(RawIOBase):
    """A file that cannot seek, and keeps what is written only until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(piece)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else codec.dumps(value).decode()
    return text[:MAX_VALUE_CHARACTERS] + "…" * (len(text) > MAX_VALUE_CHARACTERS)
