"""The `data` section."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from netc.ir import Amount, Options

from .bindings import Bindings, bare_param
from .document import Item
from .report import validate
from .train_schema import Share


class Split(Options):
    val: Share | None = None
    test: Share = 0.0
    seed: Amount = 0
    by: str | None = None  # rows with one value in this column stay together

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if (0.1 if self.val is None else self.val) + self.test >= 1:
            raise ValueError("`val` and `test` together must be less than 1")
        return self


class Data(Options):
    source: str | None = None
    rows: Annotated[tuple[dict[str, Any], ...], Field(min_length=1)] | None = None
    bind: dict[str, str | Annotated[tuple[str, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    folder: str | None = None  # where the paths in `rows` start
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.source and self.rows:
            raise ValueError("give `source` or `rows`, not both")
        if self.folder and not self.rows:
            raise ValueError("`folder` goes with `rows`; the paths in a file start beside it")
        return self


def _columns(item: Item, params: Bindings) -> Item:
    """A column's name may hold a $ or be a number, so only a bare `$param` is worked out."""
    if bare_param(item, params.params):
        item = params.bind(item)
    if isinstance(item.value, list):
        return item.holding([_columns(inner, params) for inner in item.value])
    return item.holding(item.text("a column"))


def read_data(item: Item, params: Bindings) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of a `netc_runtime.data.Source`, and what each input is bound to."""
    item.mapping("`data`")
    bound = {key: params.bind(found) for key in ("encoding", "decimal") if (found := item.get(key))}
    if bind := item.get("bind"):
        columns = {name: _columns(inner, params) for name, inner in bind.mapping("`bind`").items()}
        bound["bind"] = bind.updated(columns)
    data = validate(Data, item.updated({**bound, "split": None}), "`data`", ["split"])
    split = validate(Split, params.bind(item.get("split") or Item({}, item.at)), "`split`")
    source: dict[str, Any] = {
        "location": data.source,
        "rows": data.rows,
        "val": (0.0 if data.rows else 0.1) if split.val is None else split.val,
        "test": split.test,
        "seed": split.seed,
        "by": split.by,
        "encoding": data.encoding,
        "decimal": data.decimal,
    }
    if rows := item.get("rows"):
        source["base"] = Path(data.folder or rows.at.source.folder).absolute()
    return source, data.bind
