"""A spreadsheet's numbers and dates as their cells show them."""

import calendar
import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_LITERAL = r'"[^"]*"|\\.|[_*].|\[[^\]]*\]'
_SECTION = re.compile(rf"((?:{_LITERAL}|[^;])*)(?:;|$)")
_NUMBER_PART = re.compile(rf"{_LITERAL}|[eE][-+]0+|.")
_DATE_PART = re.compile(rf"{_LITERAL}|AM/PM|y+|m+|d+|h+|s+|.", re.IGNORECASE)
_DIGITS = ("0", "#", "?")
# These follow the reader's own country, so the file does not say how they look.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)  # holds any float, with the longest format


def shown(value: Any, code: str) -> Any:
    """The text that the format `code` gives a value. A whole number that it leaves alone stays one."""
    if isinstance(value, datetime.date | datetime.time):
        return _date(value, _LOCAL_DATES.get(code, code))
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * ("s" in code.lower())
    if type(value) not in (int, float):
        return value
    text = _number(Decimal(f"{value:.15g}"), code) or (str(value) if type(value) is int else f"{value:.15g}")
    return value if text == str(value) and type(value) is int else text


def _number(value: Decimal, code: str) -> str | None:
    """None for the general format, and for fractions and conditions."""
    sections = _SECTION.findall(code)[:-1] or [code]
    own = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    parts = _NUMBER_PART.findall(sections[own])
    if re.search(r"general|@|\?/|\[[<>=]", sections[own], re.IGNORECASE) or len(code) > 255:
        return None
    sign, value = "-" * (value < 0 and not own), abs(value) * 100 ** parts.count("%")
    point = parts.index(".") if "." in parts else len(parts)
    whole_places = [at for at in range(point) if parts[at] in _DIGITS]
    decimals = [at for at in range(point, len(parts)) if parts[at] in _DIGITS]
    texts = list(map(_literal, parts))
    for at, part in enumerate(parts):
        if part[:2].upper() in ("E+", "E-"):
            power = value.adjusted() if value else 0
            value, texts[at] = value.scaleb(-power), f"E{power:+0{len(part) - 1}}"
        elif part == "," and whole_places and at > whole_places[0]:
            value, texts[at] = value if at < whole_places[-1] else value / 1000, ""
    rounded = value.quantize(Decimal(1).scaleb(-len(decimals)), context=_EXACT)
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(sum(parts[at] == "0" for at in whole_places))
    fraction = fraction.rstrip("0").ljust(sum(parts[at] == "0" for at in decimals), "0")
    if whole and whole_places and "," in parts[whole_places[0] : whole_places[-1]]:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    for at in reversed(whole_places):  # the first place takes all the digits that are left
        texts[at], whole = (whole, "") if at == whole_places[0] else (whole[-1:], whole[:-1])
    for number, at in enumerate(decimals):
        texts[at] = fraction[number : number + 1]
    if decimals:
        texts[point] = f"{whole}."
    return (sign + "".join(texts)).strip()


def _literal(part: str) -> str:
    """What a part shows that holds no digits: nothing for a colour or padding, the sign for a currency."""
    if part.startswith("[$"):
        return part[2:-1].partition("-")[0]
    if len(part) == 1 or part[0] not in '"\\_*[':
        return part
    return {'"': part[1:-1], "\\": part[1:]}.get(part[0], "")


def _date(value: Any, code: str) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1900, 1, 1), value)
    parts = _DATE_PART.findall(_SECTION.findall(code)[0])
    fields = [at for at, part in enumerate(parts) if part[0].lower() in "ymdhs"]
    kinds = "".join(parts[at][0].lower() for at in fields)
    kinds = re.sub("(?<=h)m|m(?=s)", "n", kinds)  # beside hours or seconds, `m` is the minute
    texts, hour = list(map(_literal, parts)), getattr(value, "hour", 0)
    for at, part in enumerate(parts):
        if part.upper() == "AM/PM":
            texts[at], hour = "AM" if hour < 12 else "PM", hour % 12 or 12
    numbers = {"m": value.month, "d": value.day, "h": hour}
    numbers |= {"n": getattr(value, "minute", 0), "s": getattr(value, "second", 0)}
    names = {"m": calendar.month_name[value.month], "d": calendar.day_name[value.weekday()]}
    for at, kind in zip(fields, kinds, strict=True):
        size = len(parts[at])
        if kind == "y":
            texts[at] = str(value.year) if size > 2 else f"{value.year % 100:02}"
        elif size > 2 and kind in names:
            texts[at] = names[kind][: 3 if size == 3 else None]
        else:
            texts[at] = f"{numbers[kind]:0{size}}"
    return "".join(texts)
