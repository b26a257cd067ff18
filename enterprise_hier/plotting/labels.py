"""Parameters' names as a journal prints them. This file needs no Matplotlib until a user's label is checked."""

import re
import textwrap
from collections.abc import Mapping

from ..errors import InputError

#: A user's labels by name. They are Matplotlib's mathtext in a figure, and LaTeX in a table.
Labels = Mapping[str, str] | None

SIGNALS = {"red_noise": "RN", "dm_gp": "DM", "gw": "GW", "gwb": "GWB", "crn": "CRN", "gw_crn": "CURN", "gw_hd": "HD"}
SIGNAL_WORDS = {"red_noise": "red noise", "dm_gp": "DM noise"}
PARAMETERS = {"log10_A": r"\log_{10} A", "gamma": r"\gamma", "log10_rho": r"\log_{10} \rho"}
WHITE = {"efac": "EFAC", "log10_t2equad": "EQUAD", "log10_tnequad": "TNEQUAD", "log10_ecorr": "ECORR"}
HYPERPARAMETERS = {"mu": r"\mu", "sigma": r"\sigma", "lower": r"\min", "upper": r"\max", "share": "f"}

_PULSAR = r"[JB]\d{4}[+-]\d+[A-Za-z]*"
_HYPER = re.compile(rf"(.+)_({'|'.join(HYPERPARAMETERS)})(_tilde)?")
_SLOPE = re.compile(r"(.+)_slope(?:_(\d+))?(_tilde)?")
_SPECTRAL = re.compile(rf"(?:({_PULSAR})_)?([A-Za-z][A-Za-z0-9_]{{0,15}})_({'|'.join(PARAMETERS)})(?:_(\d+))?")
# The order of Enterprise's tutorials, as in log10_A_gw.
_SIGNAL_LAST = re.compile(rf"({'|'.join(PARAMETERS)})_({'|'.join(SIGNALS)})")
_WHITE = re.compile(rf"(?:(.+)_)?({'|'.join(WHITE)})")


def is_hyperparameter(name: str) -> bool:
    """Whether a name has the form of a stock population's hyperparameter."""
    return bool(_HYPER.fullmatch(re.sub(r"_slope(_\d+)?", "", name))) and not re.match(_PULSAR, name)


def symbol(name: str) -> tuple[str, str]:
    """A name as plain text (its pulsar, say) and mathematics. A name of no known form is all text."""
    if match := _SLOPE.fullmatch(name):
        text, inner = symbol(match[1])
        prime = r"\widetilde{b}" if match[3] else "b"
        return (text, f"{prime}_{{{match[2] or ''}}}[{inner}]".replace("_{}", "")) if inner else (name, "")
    if match := _HYPER.fullmatch(name):
        text, inner = symbol(match[1])
        outer = rf"\widetilde{{{HYPERPARAMETERS[match[2]]}}}" if match[3] else HYPERPARAMETERS[match[2]]
        return (text, f"{outer}({inner})") if inner else (name, "")
    if match := _SPECTRAL.fullmatch(name):
        pulsar, signal, parameter, index = match.groups()
        subscript = SIGNALS.get(signal, signal).replace("_", r"\,") + (f",{index}" if index else "")
        return pulsar or "", rf"{PARAMETERS[parameter]}_\mathrm{{{subscript}}}"
    if match := _SIGNAL_LAST.fullmatch(name):
        return symbol(f"{match[2]}_{match[1]}")
    if match := _WHITE.fullmatch(name):
        logarithm = r"\log_{10} " if match[2].startswith("log10") else ""
        return re.sub(rf"^({_PULSAR})_", r"\1 ", match[1] or ""), rf"{logarithm}\mathrm{{{WHITE[match[2]]}}}"
    return name, ""


def label(name: str, labels: Labels = None, width: int = 200) -> str:
    """The user's label for `name`, or else its symbol, in lines of about `width` characters."""
    require_labels(labels)
    if labels and name in labels:
        return _checked(name, labels[name])
    text, mathematics = symbol(name)
    parts = [pulsar_label(text, width), mathematics and f"${mathematics}$"]
    return (" " if len(text) + 12 <= width else "\n").join(part for part in parts if part)


def signal_label(signal: str, labels: Labels = None) -> str:
    require_labels(labels)
    if labels and signal in labels:
        return _checked(signal, labels[signal])
    return SIGNAL_WORDS.get(signal) or SIGNALS.get(signal) or plain(signal)


def require_labels(labels: Labels) -> None:
    if labels is not None and not (isinstance(labels, Mapping) and all(isinstance(v, str) for v in labels.values())):
        raise InputError(f"labels must be a dictionary from names to their labels, not {labels!r}.")


def plain(text: str, width: int = 200) -> str:
    """A user's text as a label: never mathtext, and if long, broken after an underscore or at a space."""
    lines = textwrap.wrap(text.replace("_", "_\0 "), width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0 ", "").replace("\0", "").replace("$", r"\$")


def pulsar_label(name: str, width: int = 200) -> str:
    """A pulsar's name, with a true minus sign."""
    return name.replace("-", "\N{MINUS SIGN}") if re.fullmatch(_PULSAR, name) else plain(name, width)


def power_of_ten(value: float) -> str:
    """A small number to two digits, as mathematics."""
    if value >= 0.01:
        return f"{value:.2g}"
    digits, exponent = f"{value:.1e}".split("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}"


def _checked(name: str, text: str) -> str:
    """Matplotlib would fail only when the figure is drawn, and not say which label is at fault."""
    from matplotlib.cbook import is_math_text
    from matplotlib.mathtext import MathTextParser

    try:
        for line in filter(is_math_text, text.split("\n")):
            MathTextParser("path").parse(line)
    except ValueError as error:
        raise InputError(f"The label of {name} is not text that Matplotlib can set: {text!r}.") from error
    return text
