"""Quota names from parts. The rules are those of client/src/name.cpp, and a test holds the two together."""

import re

_ESCAPED = re.compile(r"[/*\x00-\x1f\x7f-\x9f\ud800-\udfff]|%(?=[0189A-F][0-9A-F]|2[5AF]|7F)|\A%\Z")


def _escape(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode("utf-8", "surrogatepass"))


def quota_name(*parts: str) -> str:
    """Join the parts with slashes, so that each stays one part whatever its text.

    quota_name("tokens", "vendor/small") is "tokens/vendor%2Fsmall".
    """
    return "/".join(_ESCAPED.sub(_escape, part) or "%" for part in parts)
