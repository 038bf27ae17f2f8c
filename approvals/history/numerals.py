"""Reading numbers that are written in Chinese: 五百, 两千三, 壹佰贰拾, 十二点五 and 1.5万."""

import re
from collections.abc import Iterator
from decimal import Decimal

_DIGITS, _UNITS = "零一二三四五六七八九", {"十": 10, "百": 100, "千": 1000}
_GROUPS = {"亿": 10**8, "万": 10**4}
_OTHER, _USUAL = (
    "〇壹贰貳两兩叁參肆伍陆陸柒捌玖拾佰仟萬億點",
    "零一二二二二三三四五六六七八九十百千万亿点",
)
_TO_USUAL = str.maketrans(_OTHER, _USUAL)
_MAX_CHARACTERS = 40

UNIT = "[十百千万亿拾佰仟萬億](?!克|米|瓦|卡)"
"""After digits, it makes them a part of a larger number. 千克 and the like are measures."""
_CHARACTER = f"(?:[0-9{_DIGITS}{_OTHER[:-6]}]|{UNIT})"
_NUMERAL = re.compile(
    rf"(?<![a-z.])(?<!{_CHARACTER})([-负負]?)"
    rf"({_CHARACTER}++(?:(?:[.点點]|,(?=[0-9]{{3}})){_CHARACTER}++)*+)"
)
# One character alone is more often a part of a word, as in 一下, 十分 and 张三.
_MEASURE = re.compile(
    "[元块塊个個件张張位名份次笔筆台套箱瓶盒间間晚天人岁歲]|千[克米瓦卡]|公[斤里]"
)
_SMALL_CHANGE = re.compile(f"[元块塊圆]([{_DIGITS}]|[0-9])")
_TERM = re.compile(rf"(零?)([0-9]+(?:\.[0-9]+)?|[{_DIGITS[1:]}](?:点[{_DIGITS}]+)?)?(.?)")
_TO_ARABIC = str.maketrans(_DIGITS + "点", "0123456789.")


def chinese_numbers(text: str) -> Iterator[Decimal]:
    """What is vague or malformed, such as 三四百 or 万一, gives no number."""
    numerals = set()
    for found in _NUMERAL.finditer(text):
        sign, written = found.groups()
        if (written.isascii() and sign in ("", "-")) or len(written) > _MAX_CHARACTERS:
            continue
        if len(written) == 1 and not sign and not _MEASURE.match(text, found.end()):
            continue
        if _SMALL_CHANGE.match(text, found.end()):  # 五块五 is not five.
            continue
        numerals.add((sign, written))
    for sign, written in numerals:
        if (number := _read(written.translate(_TO_USUAL).replace(",", ""))) is not None:
            yield -number if sign else number


def _read(written: str) -> Decimal | None:
    if written == "零":
        return Decimal(0)
    total = group = Decimal(0)
    last_unit = last_group = _GROUPS["亿"] * 10
    written = re.sub("^零点", "0.", re.sub("^十", "一十", written))
    if written.startswith("0."):
        written = written.translate(_TO_ARABIC)
    for zero, digits, unit in _TERM.findall(written)[:-1]:
        count = Decimal(digits.translate(_TO_ARABIC) or 0)
        if unit in _UNITS and digits and _UNITS[unit] < last_unit:
            last_unit = _UNITS[unit]
            group += count * last_unit
        elif unit in _GROUPS and group + count and _GROUPS[unit] < last_group:
            last_unit = last_group = _GROUPS[unit]
            total, group = total + (group + count) * last_unit, Decimal(0)
        elif not unit and digits and count < last_unit:
            # The last unit may be left out: 两百五 is 250, and 两百零五 is 205.
            is_clipped = len(digits) == 1 and not zero and len(written) > 1
            group += count * (last_unit // 10 if is_clipped else 1)
        else:
            return None
    return total + group
