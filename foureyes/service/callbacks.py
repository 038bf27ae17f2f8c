"""Which URLs an agent may ask to be called back on."""

from collections.abc import Sequence

from authz.errors import Invalid


def check_callback(url: str, prefixes: Sequence[str]) -> None:
    # A prefix ends at a slash, so that https://example.com does not admit https://example.com.evil.
    listed = any(f"{url}/".startswith(prefix.rstrip("/") + "/") for prefix in prefixes)
    if not listed or any(trick in url.lower() for trick in ("..", "%2e", "\\")):
        raise Invalid(
            "callback_not_allowed",
            "`callback_url` is under no allowed prefix. An operator can add one to "
            "FOUREYES_CALLBACK_PREFIXES.",
        )
