"""Telling from two names, such as B1855+09 and J1857+0943, that they are one star's."""

import math
import re

# The epoch's letter, the right ascension as hhmm, the declination as ±dd[mm], and any suffix.
NAME = re.compile(r"(?:PSR[ _]?)?([JB]?)(\d\d)(\d\d)([-+−–])(\d\d)(\d\d)?([^_]*)", re.IGNORECASE)
# A name that stops after its right ascension, or spells the rest in another way: J0049, J0049p1234.
SHORT_NAME = re.compile(r"(?:PSR[ _]?)?([JB]?\d{4})(?!\d)", re.IGNORECASE)
# Fifty years of precession: in minutes of right ascension (m, n), and in degrees of declination.
PRECESSION_M, PRECESSION_N, PRECESSION_DEGREES = 2.562, 1.114, 0.278


def split_name(key: str) -> tuple[str | None, str]:
    """The pulsar's name that starts a key, if one does, and the rest."""
    match = NAME.match(key)
    return (match[0], key[match.end() + 1 :]) if match else (None, key)


def same_star(first: str, second: str) -> bool:
    """Whether the two names point to one place in the sky, as far as their digits tell."""
    one, other = NAME.match(first), NAME.match(second)
    if one is None or other is None:
        return False
    # The pulsars of a globular cluster share their digits, and differ in a capital letter.
    letters = {match[7] for match in (one, other) if re.fullmatch("[A-Z]{1,2}", match[7])}
    if len(letters) > 1:
        return False
    (_, dec, dec_cell), (_, other_dec, other_cell) = _position(one), _position(other)
    reach = (dec_cell + other_cell) / 2 + 0.02 if _epochs_differ(one, other) else max(dec_cell, other_cell) / 2
    return _same_right_ascension(one, other) and abs(dec - other_dec) < reach


def starts_with_short_name(key: str, pulsar: str) -> bool:
    """Whether a key starts with the pulsar's right ascension, in either epoch."""
    short, whole = SHORT_NAME.match(key), NAME.match(pulsar)
    if short is None or whole is None:
        return False
    # Precession depends a little on the declination, which the pulsar lends.
    completed = NAME.match(short[1] + whole[4] + whole[5])
    assert completed is not None
    return short[1][-4:] == whole[2] + whole[3] or (short[1][0].isalpha() and _same_right_ascension(completed, whole))


def _epochs_differ(one: re.Match[str], other: re.Match[str]) -> bool:
    return (one[1].upper() == "B") != (other[1].upper() == "B")


def _same_right_ascension(one: re.Match[str], other: re.Match[str]) -> bool:
    gap = abs((_position(one)[0] - _position(other)[0] + 720) % 1440 - 720)
    return gap < (1.1 if _epochs_differ(one, other) else 0.5)


def _position(name: re.Match[str]) -> tuple[float, float, float]:
    """The middle of the name's cell in J2000, as minutes of right ascension and degrees, and its height in degrees."""
    epoch, hours, minutes, sign, degrees, arcminutes, _ = name.groups()
    ra = 60 * int(hours) + int(minutes) + 0.5
    cell = 1.0 if arcminutes is None else 1 / 60
    dec = (int(degrees) + int(arcminutes or 0) / 60 + cell / 2) * (1 if sign == "+" else -1)
    if epoch.upper() != "B":
        return ra, dec, cell
    angle = math.radians(ra / 4)
    ra_shift = PRECESSION_M + PRECESSION_N * math.sin(angle) * math.tan(math.radians(dec))
    return ra + ra_shift, dec + PRECESSION_DEGREES * math.cos(angle), cell
