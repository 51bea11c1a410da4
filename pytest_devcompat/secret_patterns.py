"""Recognises secrets by their name, as in `password=...`, and by their form, as in `hf_...`.

Many words that can name a secret are also ordinary words of error messages: `Missing key: bias`, `pad_token=eos`,
`the backward pass: ...`. Hiding those would make the messages useless, so the rules here are narrow.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

HIDDEN = "<secret>"
LONGEST_NESTED_VALUE = 1000

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
"""A word of a name in any style: `HF_TOKEN`, `api-key`, `accessToken`."""
_SURELY_SECRET = re.compile(
    r"passw(or)?d|passphrase|secret|credential|cookie|authorization"
    r"|(access|api|app|auth|license|private|subscription)key"
    r"|(access|api|auth|bearer|github|hf|hub|private|refresh|session)token(?!s|iz)"
)
_MAYBE_SECRET = re.compile(r"\w*token|key|auth|pass|pwd|ak|sk|sig|signature|dsn|webhook")
_ABOUT_A_SECRET = re.compile(r"count|dim|dir|error|exception|file|folder|ids|len|length|limit|mode|name|path|size|type")
"""A name that ends in one of these words, such as HF_TOKEN_PATH or KeyError, holds no secret itself."""
_EVERYDAY_NAMES = ("key", "pass", "sig", "signature")
"""These name a secret only as an option or as a parameter of a URL."""

_NAME_PARTS = r"key|token|secret|pass|pwd|credential|auth|cookie|sig|dsn|webhook"
_NAMED_VALUE = re.compile(
    rf"""
    (?: (?P<in_url>[?&]) | (?<![\w.-])(?P<dashes>--?)? )
    (?P<name>[\w.-]{{0,40}}? (?:{_NAME_PARTS}|(?<![a-z])[as]k(?![a-z])) [\w.-]{{0,40}})
    (?P<separator>
        \\?["']?\ *[=:](?![=:])\ *                       # name=value, name: value or "name": value
        | (?(dashes)(?:\ +|["'],\ (?=["']))(?!-)|(?!))   # --name value or '--name', 'value'
    )
    (?:(?:bearer|basic|token)\ +)?                       # the scheme of an Authorization header
    (?:
        "(?P<double_quoted>[^"\n]+)"
        | '(?P<single_quoted>[^'\n]+)'
        # Punctuation belongs to an unquoted value, unless a space, a quote or the next pair follows it.
        | (?:\\")?(?P<unquoted>(?:[^\s"'\\&,;)]|[&,;)](?![\s"')]|$|\w+=))+)
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LOOKS_GENERATED = re.compile(r"(?=.*[A-Za-z])[\w+/=-]{8,}")
_ISSUED_SECRET = re.compile(
    r"(?<![\w-])(?:"
    r"hf_[A-Za-z0-9]{30,}"  # Hugging Face
    r"|sk-[\w-]{16,}"  # OpenAI
    r"|gh[pousr]_\w{20,}|github_pat_\w{20,}"  # GitHub
    r"|glpat-[\w-]{16,}"  # GitLab
    r"|xox[a-z]-[\w-]{10,}"  # Slack
    r"|A[KS]IA[A-Z0-9]{16}"  # AWS
    r"|LTAI\w{12,}"  # Alibaba Cloud
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"  # a JSON web token
    r")"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
)
_URL_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@\"']*:(?!\d+/)[^\s\"']{0,200}|[^\s/\"']{1,200})@(?=[\w\[])")
"""The `user:password@` or `token@` of a URL."""

# These are ten times as quick as the patterns above, and rule out nearly every text. A matrix can have 100,000 texts.
_MAY_HAVE_NAME_AND_VALUE = re.compile(rf"(?:{_NAME_PARTS}|ak|sk)[\w.-]{{0,40}}\\?[\"']? *[=:]")
_MAY_HAVE_OPTION = re.compile(rf"-[\w.-]{{0,41}}?(?:{_NAME_PARTS}|ak|sk)")
_MAY_HAVE_ISSUED_SECRET = re.compile(r"hf_|sk-|gh[pousr]_|github_|glpat|xox|A[KS]IA|LTAI|eyJ|Bearer|-----B")


def is_secret(name: str) -> bool:
    """Whether a variable or an option with this name holds a secret."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return False
    return _is_surely_secret(name) or any(_MAYBE_SECRET.fullmatch(word) for word in words)


def remove_url_logins(text: str) -> str:
    if "://" not in text:
        return text
    return _URL_LOGIN.sub("", text)


def url_logins_in(text: str) -> list[str]:
    """Each is `user:password` or a token alone."""
    return [login.removesuffix("@") for login in _URL_LOGIN.findall(text)]


def hide_issued_secrets(text: str) -> str:
    """Hides what has the form in which a well-known service issues its tokens."""
    if not _MAY_HAVE_ISSUED_SECRET.search(text):
        return text
    return _ISSUED_SECRET.sub(HIDDEN, text)


def hide_named_secrets(text: str) -> str:
    """Hides the value that follows the name of a secret."""
    lower_case = text.casefold()
    if _MAY_HAVE_NAME_AND_VALUE.search(lower_case) or _MAY_HAVE_OPTION.search(lower_case):
        return _NAMED_VALUE.sub(_with_value_hidden, text)
    return text


def named_secrets_in(text: str) -> Iterator[str]:
    for match in _NAMED_VALUE.finditer(text):
        if _holds_a_secret(match):
            yield match[_value_group(match)]


def _is_surely_secret(name: str) -> bool:
    letters = re.sub(r"[^a-z]", "", name.lower())
    return bool(_SURELY_SECRET.search(letters))


def _value_group(match: re.Match[str]) -> str:
    """The name of the group that holds the value. It is the last group of `_NAMED_VALUE` to match."""
    assert match.lastgroup
    return match.lastgroup


def _holds_a_secret(match: re.Match[str]) -> bool:
    name = match["name"]
    value = match[_value_group(match)]
    if not is_secret(name) or value.rstrip(".") == HIDDEN:
        return False
    is_environment_variable = name.isupper() and "_" in name
    if match["dashes"] or match["in_url"] or is_environment_variable or _is_surely_secret(name):
        return True
    if name.lower() in _EVERYDAY_NAMES:
        return False
    is_part_of_a_sentence = match["separator"].endswith(": ") and bool(match["unquoted"]) and value.isalpha()
    return bool(_LOOKS_GENERATED.fullmatch(value)) and not is_part_of_a_sentence


def _with_value_hidden(match: re.Match[str]) -> str:
    value_start, value_end = match.span(_value_group(match))
    before = match.string[match.start() : value_start]
    value = match.string[value_start:value_end]
    after = match.string[value_end : match.end()]
    if _holds_a_secret(match):
        return before + HIDDEN + after
    # The value may hold a pair of its own, as in `KeyError: password=...`. The limit bounds the recursion.
    searched = _NAMED_VALUE.sub(_with_value_hidden, value[:LONGEST_NESTED_VALUE])
    return before + searched + value[LONGEST_NESTED_VALUE:] + after
