"""A user's text as Python source."""

from netc.backends.pytorch.source import statement


def literal(text: str) -> str:
    """In double quotes, with an escape for whatever cannot be printed."""
    inside = (f"\\{c}" if c == '"' else repr(c)[1:-1] for c in text)
    return f'"{"".join(inside)}"'


def lines(before: str, expression: str) -> list[str]:
    """A statement whose length depends on a user's names."""
    return statement(0, before, expression)


def stored(field: str, key: str) -> str:
    return f'fields[{literal(field)}]["{key}"]'


def segmenter(field: str) -> list[str]:
    return [
        *lines("stored = ", f"base64.b64decode({stored(field, 'segmenter')})"),
        "segmenter = sentencepiece.SentencePieceProcessor(model_proto=stored)",
    ]
