"""The spec language as a JSON Schema (draft 7, which editors know best).

It accepts what the compiler accepts. No option is required, since `defaults` or `extends` may give
it; any value can be a `$` expression, and any key null.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args

from netc.ir import Op, Options
from netc.ir.weights import Scheme
from netc.ops import every_op

from . import train_schema
from .data_section import Data, Split
from .document import VERSION
from .generation import Search
from .inputs import KINDS
from .layer_syntax import LAYER_KEYS
from .op_layers import is_activation
from .overrides import SECTIONS
from .report import SYNONYMS
from .steps import STEP_KEYS

type Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_WORD: Schema = {"type": ["string", "number", "boolean"]}  # taken as it is spelled
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "number"}
_COUNT: Schema = {"type": "integer", "minimum": 1}
_NULL: Schema = {"type": "null"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _either(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": _either(item, _ref("expression"))}


def _several(item: Schema) -> Schema:
    return _either(item, _list(item))


def _about(description: str, form: Schema) -> Schema:
    return {"description": description, **(_either(form) if "$ref" in form else form)}


def _value(form: Schema) -> Schema:
    notes = {key: form[key] for key in ("description", "default") if key in form}
    rest = {key: inner for key, inner in form.items() if key not in notes}
    return notes | _either(*rest.get("anyOf", [rest]), _ref("expression"), _NULL)


def _by_name(form: Schema) -> Schema:
    return {"type": "object", "additionalProperties": _value(form)}


def _mapping(keys: Mapping[str, Schema], others: Schema | bool = False) -> Schema:
    properties = {key: form if "$ref" in form else _value(form) for key, form in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": others}


def _converted(form: Schema) -> Schema:
    """One of pydantic's schemas in draft 7, with expressions inside its lists and mappings."""
    found = {key: inner for key, inner in form.items() if key not in ("title", "prefixItems")}
    if "anyOf" in form:
        found["anyOf"] = [_converted(inner) for inner in form["anyOf"] if inner != _NULL]
    if "prefixItems" in form:
        found["items"] = [_either(_converted(f), _ref("expression")) for f in form["prefixItems"]]
    for key in ("items", "additionalProperties"):
        if isinstance(form.get(key), dict):
            found[key] = _either(_converted(form[key]), _ref("expression"))
    return found


def _fields(model: type[Options]) -> dict[str, Schema]:
    return {key: _converted(f) for key, f in model.model_json_schema()["properties"].items()}


def _typed(kinds: Mapping[str, Mapping[str, Schema]], **shared: Schema) -> Schema:
    """`{type: NAME, ...}`. Without `type`, which may be inherited, any kind's keys will do."""
    shared["type"] = {"enum": list(kinds)}
    forms: dict[str, list[Schema]] = {}
    for key, form in (pair for keys in kinds.values() for pair in keys.items()):
        forms.setdefault(key, []).append(_value(form))
    found = _mapping({key: _either(*inner) for key, inner in forms.items()} | shared)
    for name, keys in kinds.items():
        is_kind = {"properties": {"type": {"const": name}}, "required": ["type"]}
        found = {"if": is_kind, "then": _mapping({**keys, **shared}), "else": found}
    return {"type": "object", **found}


def _named_or_typed(models: Mapping[str, type[Options]]) -> Schema:
    return _either({"enum": list(models)}, _typed({n: _fields(m) for n, m in models.items()}))


def _one_of(forms: Mapping[str, Schema], others: Schema | bool = False) -> Schema:
    """`name`, or a mapping of one name to its options."""
    mapping = _mapping(forms, others) | {"minProperties": 1, "maxProperties": 1}
    names = [{"const": name, "description": f.get("description", "")} for name, f in forms.items()]
    return _either(*names, *[_TEXT] * bool(others), mapping)


def _options(kind: type[Op], common: Mapping[str, Schema]) -> Schema:
    """An op's mapping of options, or its main one alone."""
    keys = _fields(kind) | dict.fromkeys(kind.references, _several(_WORD))
    main = [{k: v for k, v in keys[kind.main].items() if k != "default"}] if kind.main else []
    return _about(kind.description(), _either(_mapping({**common, **keys}), *main))


def _init() -> Schema:
    scaled = _mapping(dict.fromkeys(["normal", "uniform", "constant"], _NUMBER))
    start = _either({"enum": [*get_args(Scheme), "zeros"]}, _NUMBER, scaled)
    forms = _either(start, _mapping({"weight": start, "bias": start}))
    return _about("How the weights of `conv`, `deconv` and `dense` layers start.", forms)


def _common_keys(ops: Mapping[str, type[Op]]) -> dict[str, Schema]:
    activations = {name: _options(op, {}) for name, op in ops.items() if is_activation(op)}
    act = _either(_one_of(activations), {"enum": ["none", "linear", False]})
    sources = _either(_several(_WORD), _by_name(_WORD))
    forms = {
        "name": _about("By default the op and a count, as in `dense2`.", _WORD),
        "from": _about("The inputs or layers that it reads; by default the layer above.", sources),
        "when": _about("If false, the layer passes its first input on.", _FLAG),
        "repeat": _about("A number of copies, each with its own weights.", _COUNT),
        "each": _about("For some options, a value for each copy.", _by_name({"type": "array"})),
        "expect": _about("The shape that the result must have.", _several(_WORD)),
        "predicts": _about("The input that the result estimates.", _TEXT),
        "tie": _about("An earlier layer whose weight it shares; `NAME.T` transposes.", _WORD),
        "new": _about("If true, the layer takes nothing from --weights.", _FLAG),
        "act": _about("An activation after the layer.", act),
        "dropout": _about("A dropout rate after the activation.", _fields(ops["dropout"])["rate"]),
        "init": _init(),
    }
    place = _about("With `extends`: the layer of the base that this new one goes beside.", _WORD)
    return {**{key: forms[key] for key in LAYER_KEYS}, "after": place, "before": place}


def _layer_forms(ops: Mapping[str, type[Op]], common: Mapping[str, Schema]) -> dict[str, Schema]:
    formula = _either(_WORD, _mapping({**common, "formula": _WORD}))
    mapped = _mapping({**common, "axis": _WORD, "layers": _ref("layers")})
    return {
        **{name: _options(op, common) for name, op in ops.items()},
        "expr": _about("A formula over `x`, earlier layers, numbers and params.", formula),
        "map": _about("Runs its layers at each place along an axis.", mapped),
    }


def _inputs() -> Schema:
    kinds = {name: _fields(model) | {"bind": _several(_WORD)} for name, model in KINDS.items()}
    names = _either(_COUNT, {"const": "auto"}, {"type": "string", "pattern": r"\.txt$"})
    kinds["class"]["classes"] = kinds["labels"]["classes"] = _either(names, _list(_WORD))
    like = _about("A module's input to copy, as MODULE.INPUT.", _TEXT)
    return _by_name(_typed(kinds, like=like))


def _train() -> Schema:
    loss = _either(_WORD, _by_name(_WORD), _list(_either(_WORD, _by_name(_WORD))))
    augmentations = {name: _mapping(_fields(m)) for name, m in train_schema.AUGMENTATIONS.items()}
    forms = {
        "name": _TEXT,
        "loss": _about("An expression, or a mapping of named terms to sum.", loss),
        "metrics": _several(_either(_TEXT, _by_name(_WORD))),
        "optimizer": _named_or_typed(train_schema.OPTIMIZERS),
        "schedule": _named_or_typed(train_schema.SCHEDULES),
        "augment": _several(_one_of(augmentations)),
        "best": _mapping(_fields(train_schema.Best)),
        "freeze": _several(_WORD),
        "update": _several(_WORD),
        "repeat": _COUNT,
    }
    forms["steps"] = _list(_mapping({key: forms[key] for key in STEP_KEYS}))
    keys = _fields(train_schema.Settings) | {k: forms[k] for k in train_schema.STRUCTURED_KEYS}
    stage = {key: form for key, form in keys.items() if key != "seed"} | {"when": _FLAG}
    return _mapping(keys | {"stages": _list(_mapping(stage))})


def _sections() -> dict[str, Schema]:
    outputs = _about("The layers whose results it gives; by default the last.", _several(_WORD))
    params = _about("Named values, read as `$name`.", {"type": "object"})
    shared = {key: _ref(key) for key in ("layers", "defaults", "init")} | {"outputs": outputs}
    body = shared | {"inputs": _several(_TEXT)}
    other_spec = {"spec": _either(_TEXT, {"type": "object"}), "weights": _TEXT, "build": _TEXT}
    module = _mapping(body | other_spec | {"set": {"type": "object"}})
    block = _mapping(body | {"params": params})
    entry = _fields(Search) | {
        "generate": _about("The text, or the image with `levels`, to generate.", _TEXT),
        "from": _several(_WORD),
        "noise": {"enum": ["normal", "uniform"]},
        "inputs": _ref("inputs"),
        "layers": _ref("layers"),
        "outputs": outputs,
    }
    data = _fields(Data) | {"bind": _by_name(_several(_WORD)), "split": _mapping(_fields(Split))}
    forms = shared | {
        "netc": _about("The format's version.", {"const": VERSION}),
        "name": _about("The name of the emitted class.", _TEXT),
        "extends": _about("A spec to start from.", _TEXT),
        "imports": _about("Files whose blocks and params it takes.", _several(_TEXT)),
        "params": params,
        "inputs": _ref("inputs"),
        "towers": _about("Splits each layer's channels between this many towers.", _COUNT),
        "blocks": _about("New ops, with fresh weights.", _by_name(_either(_ref("layers"), block))),
        "modules": _about("Layers with shared weights.", _by_name(_either(_ref("layers"), module))),
        "entries": _about("Other ways to run the same weights.", _by_name(_mapping(entry))),
        "data": _about("What to learn from.", _mapping(data)),
        "train": _about("How to learn.", _train()),
    }
    return {key: forms[key] for key in SECTIONS}


def _has_any(keys: Iterable[str]) -> Schema:
    return _either(*({"required": [key]} for key in keys))


def _near(ops: Collection[str]) -> Schema:
    """A name that is one slip from an op's, or is what another library calls one."""
    slips = [name for name, meant in SYNONYMS.items() if meant in ops]
    for op in ops:
        slips += [f"{op[:i]}.{{0,2}}{op[i + 1 :]}" for i in range(len(op))]
        slips += [op[:i] + op[i + 1] + op[i] + op[i + 2 :] for i in range(len(op) - 1)]
    pattern = f"^(?:{'|'.join(slips)})$"
    return {"type": "string", "pattern": pattern, "not": {"enum": list(ops)}}


def _layers_named(name: Schema) -> Schema:
    """A spec in whose layers, and whose blocks' and modules' layers, each op's name is so."""
    layers = {"items": {"if": _TEXT, "then": name, "else": {"propertyNames": name}}}
    groups = {"additionalProperties": {**layers, "properties": {"layers": layers}}}
    return {"properties": {"layers": layers, "blocks": groups, "modules": groups}}


def spec_schema() -> Schema:
    ops = {name: op for name, op in every_op().items() if not op.training_only}
    common = _common_keys(ops)
    forms = _layer_forms(ops, {key: _ref(key) for key in common})
    uses = {name: _about(form["description"], _ref(f"op.{name}")) for name, form in forms.items()}
    # A block's params may be named `act`, `dropout` and `init`, and then hold anything.
    of_blocks = {key: _ref(key) for key in common if key not in ("act", "dropout", "init")}
    call = {"if": {"type": "object"}, "then": _mapping(of_blocks, True)}
    unmistakable = {"propertyNames": _ref("unmistakable")}
    definitions = {
        "expression": {"type": "string", "pattern": r"\$[A-Za-z_]"},
        "unmistakable": {"not": _near(forms)},
        "inputs": _value(_about("What the network takes, with the answers.", _inputs())),
        "layers": _value({"type": "array", "minItems": 1, "items": _one_of(uses, call)}),
        "defaults": _value(_about("Options for each use of an op.", _mapping(uses, call))),
        **{key: _value(form) for key, form in common.items()},
        **{f"op.{name}": form for name, form in forms.items()},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "netc spec",
        **_mapping(_sections()),
        "allOf": [
            # A spec with no layers of its own making can name only ops.
            {
                "if": _has_any(["blocks", "modules", "imports", "extends"]),
                "else": _layers_named({"enum": list(forms)}),
            },
            # A schema cannot look a name up among the blocks. But if none of those is named almost
            # as an op is, a layer that is so named is a slip.
            {
                "if": {
                    "not": _has_any(["imports", "extends"]),
                    "properties": {"blocks": unmistakable, "modules": unmistakable},
                },
                "then": _layers_named(_ref("unmistakable")),
            },
            {"if": _has_any(["extends", "blocks"]), "else": {"required": ["inputs", "layers"]}},
        ],
        "definitions": definitions,
    }
