"""`repeat` and `each`."""

from collections.abc import Sequence
from dataclasses import replace

from . import limits
from .document import Item
from .report import check_keys


def variations(options: Item, keys: Sequence[str], times: int) -> list[dict[str, Item]] | None:
    """For a repeated layer, the options that change with each copy.

    `keys` are those that may change, and `times` is how often the enclosing layers repeat.
    """
    repeat, each = options.get("repeat"), options.get("each")
    given = repeat or each
    if given is None:
        return None
    if each:
        check_keys(each, "`each` on this layer", keys)
    lists = options.section("each")
    counts = {len(item.sequence(f"`{key}` under `each`")) for key, item in lists.items()}
    if repeat:
        count = repeat.value
        if isinstance(count, bool) or not isinstance(count, int) or count < 1:
            hint = "`when` leaves a layer out" if count == 0 else None
            raise repeat.wrong("`repeat` must be a whole number, 1 or more", hint)
        counts = {int(count)} if all(0 < n <= count for n in counts) else set()
    if len(counts) != 1 or min(counts) < 1:
        hint = "the lists need one length; with `repeat`, a shorter one repeats its last value"
        raise given.wrong("`each` and `repeat` must give one count, of 1 or more", hint)
    if min(counts) * times > limits.LAYERS:
        raise limits.too_many_layers(given.at)
    return [
        {
            key: replace(item.value[min(index, len(item.value) - 1)], key_at=item.key_at)
            for key, item in lists.items()
        }
        for index in range(min(counts))
    ]
