"""What the names of tools and arguments hint at, in English and Chinese."""

import re
from functools import lru_cache

from foureyes.service.policy.personal_fields import personal_paths

_HUMPS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(english.split())})s?\b|{'|'.join(chinese.split())}")


_READS = _any_of(
    "get list search find lookup look read fetch query show view describe check count calculate "
    "think",
    "查 获取 搜索 列出 读取 计算",
)
_WRITES = _any_of(
    "add apply approve assign book buy cancel change charge clear close create delete disable "
    "drop edit enable exchange execute grant insert issue lock mark modify move pay place post "
    "publish put refuel refund remove reset resume return revoke run save send set submit suspend "
    "transfer unlock update upload withdraw write checkout checkin in out",
    "取消 修改 更新 创建 删除 发送 退 支付 转账 预订 提交 设置",
)
_JOINS = _any_of("and or then", "并")
_GRAVE = _any_of(
    "cancel charge close delete drop execute grant pay refund revoke transfer withdraw",
    "取消 删除 退款 支付 转账",
)
_HANDS_OVER = re.compile(r"\b(transfer|hand ?(off|over)?|escalate) to (a )?human|转人工")
_ID = re.compile(r"((?<![a-z])(id|no|number|code|sku)s?|号|编码)$")
_PARTY = _any_of("user customer member client method", "用户 客户 会员 方式")


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", _HUMPS.sub(" ", name)).lower().strip()


def sounds_like_read(tool: str) -> bool:
    """`get_refund` does. `get_or_create_user`, `check_in` and `update_list` do not."""
    words = _words(tool)
    read, write = _READS.search(words), _WRITES.search(words)
    if read is None or write is None:
        return read is not None
    is_phrase = write[0] in ("in", "out") and read[0] == "check"
    return read.start() < write.start() and not is_phrase and not _JOINS.search(words)


def sounds_like_write(tool: str) -> bool:
    return bool(_WRITES.search(_words(tool))) and not sounds_like_read(tool)


def sounds_grave(tool: str) -> bool:
    return bool(_GRAVE.search(_words(tool)))


def hands_over(tool: str) -> bool:
    return bool(_HANDS_OVER.search(_words(tool)))


def sounds_like_id(argument: str) -> bool:
    return bool(_ID.search(_words(argument)))


def is_personal(argument: str) -> bool:
    return bool(personal_paths("args", {"properties": {argument: {"type": "string"}}}))


def names_a_party(argument: str) -> bool:
    """Whether it says for whom or with what a call is made, and not on what."""
    return bool(_PARTY.search(_words(argument)))


def stem(argument: str) -> str:
    """`order` for `orderId`. Empty if that gives no name that an expression can use."""
    words = _ID.sub("", _words(argument)).split()
    return name if (name := "_".join(words)).isascii() and name.isidentifier() else ""
