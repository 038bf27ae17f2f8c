import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import codec

TEXT = st.text() | st.sampled_from(["\ud83d", "a\x00b", "退款\udc00"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**40), 10**40)
    | st.decimals(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
)


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES)
def test_every_value_comes_back_the_same(value):
    assert codec.loads_untrusted(codec.dumps(value).decode().encode()) == value


def test_numbers_keep_their_digits():
    text = b"[1847203958172634113,1.123456789012345678,50.10,123456789012345678901234567890]"

    assert codec.dumps(codec.loads(text)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[NaN]", "NaN is not"),
        (b"[-Infinity]", "Infinity is not"),
        (b'{"a":\n}', "line 2"),
        (b'"\xff"', "UTF-8"),
        (b"1" * 5000, "digits"),
        (b"1e" + b"9" * 30, "digits"),
        (b"[" * 65 + b"]" * 65, "nested"),
        (b"[" * 1_000_000, "nested"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_json_is_refused_with_its_cause(text, cause):
    with pytest.raises(codec.BadJSON, match=cause):
        codec.loads_untrusted(text)


def test_nesting_up_to_the_limit_is_accepted():
    text = b"[" * 63 + b"[],[]" + b"]" * 63

    assert codec.dumps(codec.loads_untrusted(text)) == text
