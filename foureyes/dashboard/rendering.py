"""The template environment of each language, and the formats that templates use."""

from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlencode

from babel.dates import format_timedelta
from babel.numbers import format_compact_decimal, format_decimal, format_percent
from babel.units import format_unit
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from foureyes.dashboard.values import Values, as_json, brief
from foureyes.service.terms import describe_where, policy_terms
from foureyes.words.language import LANGUAGES, language, shown

STATIC = Path(__file__).with_name("static")
NOTHING = "–"

_UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))


@cache
def environment(tag: str) -> Environment:
    words = language(tag)
    values, locale = Values(words), words.locale
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        _=words.gettext,
        ngettext=words.ngettext,
        language=tag,
        languages=LANGUAGES,
        terms=policy_terms,
        url=url,
        asset=asset,
    )
    templates.filters.update(
        fields=values.fields,
        prose=values.text,
        brief=brief,
        where=describe_where,
        translated=words.translated,
        json=as_json,
        # For a form's values, which must come back as they were sent.
        exact=lambda text: escape(text or ""),
        name=lambda principal: principal.removeprefix("user:").removeprefix("agent:"),
        moment=moment,
        relative=partial(relative, locale=locale),
        duration=partial(duration, locale=locale),
        roughly=partial(roughly, locale=locale),
        number=lambda count: format_decimal(count, locale=locale),
        compact=lambda count: format_compact_decimal(count, fraction_digits=1, locale=locale),
        percent=lambda share: NOTHING if share is None else format_percent(share, "0.#%", locale),
    )
    return templates


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


@cache
def asset(name: str) -> str:
    """The address changes with the content, so that an upgrade leaves no old script in a cache."""
    return url(f"/static/{name}", v=sha256((STATIC / name).read_bytes()).hexdigest()[:10])


def moment(time: datetime | str, style: str = "full") -> Markup:
    """In UTC. The page's script puts it in the viewer's zone."""
    time = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)
    return _time(time, style, f"{time:%Y-%m-%d %H:%M:%S} UTC")


def relative(time: datetime, locale: str) -> Markup:
    text = format_timedelta(
        time - datetime.now(UTC), threshold=1, add_direction=True, locale=locale
    )
    return _time(time, "relative", text)


def duration(length: float | timedelta | None, locale: str) -> str:
    """A number is milliseconds."""
    if length is None:
        return NOTHING
    milliseconds = length.total_seconds() * 1000 if isinstance(length, timedelta) else float(length)
    unit, size = next((each for each in _UNITS if milliseconds >= each[1]), ("millisecond", 1))
    amount = round(milliseconds / size, 1 if size > 1 else None)
    return _with_unit(amount, unit, locale)


def roughly(milliseconds: float | None, locale: str) -> str:
    """For a percentile, which is known to within about 5%."""
    return (
        NOTHING if milliseconds is None else f"≈ {duration(float(f'{milliseconds:.2g}'), locale)}"
    )


@lru_cache(maxsize=4096)
def _with_unit(amount: float, unit: str, locale: str) -> str:
    return format_unit(amount, f"duration-{unit}", "short", locale=locale)


def _time(time: datetime, style: str, text: str) -> Markup:
    stamp = time.isoformat(timespec="seconds")
    return Markup('<time datetime="%s" data-style="%s">%s</time>') % (stamp, style, text)
