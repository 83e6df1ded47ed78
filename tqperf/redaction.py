"""Keeps secrets out of whatever leaves the process: `redact` is for parsed data, and `redact_text` for the rest.

A name does not tell whether a variable holds a secret, so the values of a variant's `env`, and of the nodes' `MC_` and
`TQ_` variables, are not stored. There are two exceptions, which are kept because they explain a time:

- numbers and switches in variables that begin with `CUDA_`, `GLOG_`, `MALLOC_`, `MC_`, `MKL_`, `NCCL_`, `OMP_`, `TQ_`,
  `UCX_` or `WITH_NVIDIA_`;
- a short list in `tqperf/redaction.py`, which has `PYTHONPATH`, `LD_PRELOAD` and the names of devices.

Any other value becomes `***` and eight digits of a slow hash, so that runs with different values are different series.
The hash cannot be undone, though it would confirm a guess. A variable that is named like a credential, such as
`HF_TOKEN`, gets no hash, so replacing it starts no new series. Prefect sees such an override as `KEY=***`, and a run
that is retried from there is refused.

These are hidden as well, in the store, in what is printed and in Prefect:

- any value, list or mapping under a key that is named like a credential, such as `password`, at any depth of a suite or
  an override;
- a variant's `config`, `settings` or `transferqueue`, the `reference` and the suite's name, where they come from
  `${oc.env:NAME}`. They get a hash. Numbers and choices such as `iterations` stay, since the results show them anyway;
- logins in URLs, and `Authorization` headers.

Logs and messages lose a hidden value, and each line of one, where it has eight characters or more. They also lose the
control characters that a terminal would obey.
"""

import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar, cast

import yaml

Value = TypeVar("Value")

HIDDEN = "***"
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_SECRET_WORDS = r"secret|passw|credential|signature|auth_string|(?:access|api|private|auth)[_-]?key|token(?![a-z])"
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)(?!git@)[^/\s]+@|(?<=://)[^/\s:@]+:(?!\d+/)[^\s@]+@")
_BUCKET_LOGIN = re.compile(r"(?<=s3://)[^/:@\s]*:[^?\s]*@", re.IGNORECASE)  # its key may hold any character
_ASSIGNMENT = re.compile(
    r"(?!token=\d{1,7}(?![^&\s'\",]))"  # bytes_per_token=16 is a count
    rf"((?:{_SECRET_WORDS})[\w-]{{0,100}}=|authorization['\"]?[=:] ?['\"]?(?:bearer |basic )?)"
    r"""(?:"[^"\n]*"|'[^'\n]*'|[^&\s'"]+)""",
    re.IGNORECASE,
)
# A shorter value would also match ordinary words and numbers.
_SHORTEST_SECRET = 8

# A name does not tell whether a variable holds a secret, so only these are ever shown.
_TUNING_VARIABLES = {
    *("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD", "MALLOC_CONF", "PYTHONPATH", "PYTORCH_CUDA_ALLOC_CONF"),
    *("MC_LOG_LEVEL", "MC_MS_FILTERS", "MC_TCP_BIND_ADDRESS", "MC_TE_FILTERS", "TQ_LOGGING_LEVEL"),
    *("NCCL_IB_HCA", "NCCL_SOCKET_IFNAME", "UCX_NET_DEVICES", "UCX_TLS"),
}
_TUNING_NUMBER = re.compile(
    r"(CUDA|GLOG|MALLOC|MC|MKL|NCCL|OMP|TQ|UCX|WITH_NVIDIA)_\w*=(-?[\d.]{1,13}|(?i:true|false|on|off))"
)
_FINGERPRINTED = re.compile(r"\*\*\*([0-9a-f]{8})?")
# What may stand between the words of a value once it is printed: a log gives each line a prefix in brackets.
_BETWEEN_WORDS = r"(?:\s|\\[nrt]|(?<=\n)\[[^\n]{0,300}?\] )+"
# Elsewhere in a result, text that equals a secret is a name or an observation, and the result is wrong without it.
_MESSAGES = {"", "error", "errors", "message", "problems", "reason", "warning", "warnings"}

_concealed_texts: set[str] = set()
_concealed_settings: set[tuple[str, str]] = set()  # key and value


def conceal(value: Any, *keys: str, from_environment: bool = False, published: Collection[str] = ()) -> None:
    """From now on, hide the secrets in the setting under these keys, wherever they are printed or stored.

    All of one that came `from_environment` is secret. `published` are names that the results show in any case.
    """
    for path, leaf in _leaves(value, keys):
        text = str(leaf)
        if path[:1] == ("env",):
            secret = not _is_tuning(path[-1], text)
        else:
            secret = from_environment or any(map(_is_credential, path))
            if from_environment and path:
                _concealed_settings.add((path[-1], text))
        if secret and not any(text in name for name in published):
            _concealed_texts.add(text)


def redact_text(text: str) -> str:
    """`text` without secrets, and without the control characters that a terminal would obey."""
    return _text_filter()(text)


def redact(value: Any, key: str = "") -> Any:
    """A copy of JSON-like settings with every secret hidden. `key` is the one that they stand under."""
    if value is None or isinstance(value, bool) or value in ("", [], {}):
        return value
    if _is_credential(key):
        return HIDDEN
    if isinstance(value, Mapping):
        if key in ("env", "variables"):
            return redact_variables(value)
        return {name: redact(item, "variant" if key == "variants" else str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_override(str(item)) if key == "overrides" else redact(item, key) for item in value]
    if (key, str(value)) in _concealed_settings:
        return fingerprint(key, str(value))
    if isinstance(value, str):
        return redact_text(value) if key in _MESSAGES else _without_logins(value)
    return value


def redact_results(value: Any, key: str = "") -> Any:
    """A copy of JSON-like results without secrets in their messages. Their keys are users' names, and say nothing."""
    if isinstance(value, Mapping):
        return {name: redact_results(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_results(item, key) for item in value]
    if isinstance(value, str) and (key in _MESSAGES or "://" in value):
        return redact_text(value) if key in _MESSAGES else _without_logins(value)
    return value


def redact_texts(value: Value) -> Value:
    """A copy of nested dataclasses, mappings and sequences, with `redact_text` applied to every text in them."""
    clean = _text_filter()

    def copy(item: Any) -> Any:
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            return dataclasses.replace(item, **{f.name: copy(getattr(item, f.name)) for f in dataclasses.fields(item)})
        if isinstance(item, Mapping):
            return {name: copy(inner) for name, inner in item.items()}
        if isinstance(item, list | tuple):
            return type(item)(map(copy, item))
        return clean(item) if isinstance(item, str) else item

    return cast(Value, copy(value))


def redact_override(override: str) -> str:
    """A suite's `key=value`. If it sets a variable or a credential, at whatever depth, its whole value goes."""
    key, _, value = override.partition("=")
    path = re.split(r"[.\[\]]+", key)
    if path[0] == "variants":
        del path[1:2]  # a variant may have any name
    if _is_tuning(key.partition(".env.")[2], value) or value == "null":
        return override
    if any(name == "env" or _is_credential(name) for name in (*path, *_keys_in(value))):
        return f"{key}={HIDDEN}"
    return _without_logins(override)


def redact_variables(variables: Mapping[str, Any]) -> dict[str, str]:
    """Environment variables as they may be stored. Doing this to what was stored changes nothing more.

    The ids of stored series depend on what this gives.
    """
    return {name: fingerprint(str(name), str(value)) for name, value in variables.items()}


def fingerprint(name: str, value: str) -> str:
    """Stands for a hidden value, and keeps the series of different values apart.

    What is plainly a credential gets none, so that replacing it starts no new series.
    """
    value = _without_known_secrets(value)
    if not value or _is_tuning(name, value) or _FINGERPRINTED.fullmatch(value):
        return value
    return HIDDEN if _SECRET_NAME.search(name) else HIDDEN + _slow_hash(name, value)


def was_hidden(value: object) -> bool:
    """Whether this was copied from something that tqperf showed, and so is not the real value."""
    return isinstance(value, str) and bool(_FINGERPRINTED.fullmatch(value) or f"://{HIDDEN}@" in value)


@functools.cache
def _slow_hash(name: str, value: str) -> str:
    """Slow to compute and too short to undo."""
    return hashlib.scrypt(ascii(value).encode(), salt=ascii(name).encode(), n=2**14, r=8, p=1, dklen=4).hex()


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, (*keys, str(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, keys)
    else:
        yield keys, value


def _keys_in(text: str) -> list[str]:
    """The keys in YAML text. Where it does not parse, any word may have been meant as one."""
    keys, is_key = [], False
    try:
        for token in yaml.scan(text):
            if isinstance(token, yaml.ScalarToken) and (is_key or ":" in token.value.partition("://")[0]):
                keys.append(token.value.partition(":")[0])
            is_key = isinstance(token, yaml.KeyToken)
    except yaml.YAMLError:
        return re.findall(r"[\w-]+", text)
    return keys


def _is_credential(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.replace("per_token", "")))


def _is_tuning(name: str, value: str) -> bool:
    return name in _TUNING_VARIABLES or (
        bool(_TUNING_NUMBER.fullmatch(f"{name}={value}")) and not _SECRET_NAME.search(name)
    )


def _own_credentials() -> list[str]:
    return [value for name, value in os.environ.items() if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)]


def _without_known_secrets(text: str) -> str:
    for value in _own_credentials():
        text = text.replace(value, HIDDEN)
    return _without_patterns(text)


def _without_patterns(text: str) -> str:
    return _ASSIGNMENT.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", text))


def _without_logins(text: str) -> str:
    return _without_known_secrets(_BUCKET_LOGIN.sub(f"{HIDDEN}@", text))


def _text_filter() -> Callable[[str], str]:
    secrets = _spellings(frozenset([*_concealed_texts, *_own_credentials()]))
    whole = _any_of(secrets)

    def clean(text: str) -> str:
        text = _without_cut_ends(whole.sub(HIDDEN, COLOURS.sub("", text.replace("\r\n", "\n"))), secrets)
        return CONTROL_CHARACTERS.sub("\ufffd", _without_patterns(_BUCKET_LOGIN.sub(f"{HIDDEN}@", text)))

    return clean


@functools.lru_cache(1)
def _spellings(values: frozenset[str]) -> tuple[str, ...]:
    """Each value as it is, quoted by Python or JSON, and any one of its lines. The longest come first."""
    texts = {text for one in values for text in (one, repr(one)[1:-1], json.dumps(one)[1:-1], *one.splitlines())}
    return tuple(sorted((text for text in texts if len(text.strip()) >= _SHORTEST_SECRET), key=len, reverse=True))


@functools.lru_cache(1)
def _any_of(texts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(_BETWEEN_WORDS.join(map(re.escape, text.split())) for text in texts) or "(?!)")


def _without_cut_ends(text: str, values: Collection[str]) -> str:
    """A long message has lost its middle to an ellipsis, perhaps halfway through a secret."""
    parts = text.split(" … ")
    for number in range(1, len(parts)):
        before, after = parts[number - 1 : number + 1]
        for value in values:
            sizes = range(min(len(value), len(text)), _SHORTEST_SECRET // 2, -1)
            before = next((before[:-size] + HIDDEN for size in sizes if before.endswith(value[:size])), before)
            after = next((HIDDEN + after[size:] for size in sizes if after.startswith(value[-size:])), after)
        parts[number - 1 : number + 1] = before, after
    return " … ".join(parts)
