"""From a model to a spec: every step through its converter, or a list of all that have none."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from netc.ir import Invalid, TensorType, default_axes
from netc.spec.layer_syntax import name_from_file
from netc_runtime.contract import Contract

from . import arithmetic, shaping, windows  # noqa: F401  (they register the converters)
from .checking import check_limits
from .inputs import Input, declared, finish_image, free_sizes
from .layers import CONVERTERS, MOST_AXES, Builder, Layer, Unsupported, View
from .naming import Names, wanted_name, word
from .outputs import find_target
from .patterns import ONLY_IN_PATTERNS, joined
from .refusals import Refusal, refuse
from .source import STANDARD_DOMAINS, Source, all_nodes, name_of
from .tracing import Step, Trace, trace, varying_nodes
from .trials import Trial
from .writing import Spec, write_spec

# Ops with no layer that exporters use on shapes, masks and weights. What each costs is known.
_ON_CONSTANTS = """
    Identity If Constant ConstantOfShape Shape Size Range Tile Trilu EyeLike OneHot NonZero CumSum
    Less LessOrEqual GreaterOrEqual And Or Xor Not Mod Ceil Round Sign Sin Cos IsNaN IsInf
    ArgMax ArgMin ReduceProd ReduceL1 ReduceSumSquare GatherElements GatherND ScatterElements
    ScatterND SpaceToDepth QuantizeLinear DequantizeLinear
""".split()  # noqa: SIM905


def check_runnable(source: Source) -> None:
    """Nothing is run of a model with other ops, which may loop, read files or draw at random."""
    convertible = {*CONVERTERS, *ONLY_IN_PATTERNS, "Identity", "If"}
    runnable = convertible.union(_ON_CONSTANTS)
    foreign = [
        node
        for node in all_nodes(source.nodes)
        if node.domain not in STANDARD_DOMAINS or node.op_type not in runnable
    ]
    if foreign:
        unknown = [node for node in varying_nodes(source) if node.op_type not in convertible]
        nodes = {id(node): node for node in (*unknown, *foreign)}.values()
        found = [Refusal(f"{n.domain}.{n.op_type}".lstrip("."), name_of(n)) for n in nodes]
        raise refuse(source, found)


def _stand_in(found: Trace, tensor: str) -> View:
    """For the result of a refused node, so that the nodes after it can be tried."""
    shape = found.shapes.get(tensor, ())[1:]
    return View.of(Layer("refused", {}, (), TensorType(shape, default_axes(shape))))


def _convert(builder: Builder, step: Step) -> str | None:
    """Says why not, if it cannot."""
    if step.op not in CONVERTERS:
        return ""
    shapes = [builder.trace.shapes.get(name, ()) for name in (*step.inputs, *step.outputs)]
    if max(map(len, shapes)) > MOST_AXES + 1:
        return f"it has over {MOST_AXES} axes after the batch"
    if any(0 in shape for shape in shapes[len(step.inputs) :]):
        return "its result is empty"
    builder.step = step
    try:
        with np.errstate(all="ignore"):  # the weights are looked at below
            results = CONVERTERS[step.op](builder, step)
    except (Unsupported, Invalid) as failure:
        return str(failure)
    except ValidationError as failure:
        return f"`{failure.errors()[0]['loc'][0]}` is out of the range that netc takes"
    views = [results] if isinstance(results, View) else results
    if any(builder.readers[name] for name in step.outputs[len(views) :] if name):
        return "its further outputs are used"
    for name, view in zip(step.outputs, views, strict=False):
        if name and step.op != "Expand" and not builder.has_shape_of(view, name):
            return "its layer would give another shape"
        if not all(np.isfinite(weight).all() for weight in view.layer.weights.values()):
            return "its weights are not finite"
    builder.views.update(zip(step.outputs, views, strict=False))
    return None


def _convert_all(builder: Builder, source: Source) -> None:
    refusals: list[Refusal] = []
    for step in builder.trace.steps:
        rows = {
            builder.trace.shapes.get(name, ())[:1] for name in step.inputs if name in builder.views
        }
        # Where a refused node has changed the batch, any other fault would only follow from that.
        follows = refusals and rows - {(builder.batch,)} and step.op in CONVERTERS
        if not follows and (why := _convert(builder, step)) is not None:
            refusals.append(Refusal(step.op, step.name or step.outputs[0], why))
        for name in set(step.outputs) - builder.views.keys() - {""}:
            builder.views[name] = _stand_in(builder.trace, name)
    builder.step = None
    constant = (n for n, tensor in builder.trace.outputs.items() if tensor not in builder.views)
    refusals += [Refusal("an output", name, "it is a constant") for name in constant]
    if refusals:
        raise refuse(source, refusals)


def _output_layers(builder: Builder, views: Mapping[str, View], names: Names) -> list[Layer]:
    """Each has its output's name, which an `identity` carries if the layer has one of its own."""
    layers: list[Layer] = []
    for name, view in views.items():
        layer, numbered = builder.plain(view).layer, word(name).isdigit()
        own = word(wanted_name(layer))
        if layer.name or layer in layers or (own and not numbered and not own.endswith(word(name))):
            layer, own = builder.add("identity", View.of(layer)).layer, ""
        if not (own and numbered):  # which only an exporter would have chosen
            layer.name = names.claim("" if numbered else name, "output")
        layers.append(layer)
    return layers


def _needed(layers: Sequence[Layer], outputs: Iterable[Layer]) -> list[Layer]:
    wanted = set(outputs)
    for layer in reversed(layers):
        if layer in wanted:
            wanted.update(view.layer for view in layer.sources)
    return [layer for layer in layers if layer in wanted or layer.op == "input"]


def convert(
    source: Source,
    inputs: Sequence[Input],
    contract: Contract | None,
    labels: Sequence[str] | None,
    classifier: bool | None,
) -> Spec:
    check_limits(source, inputs)
    sizes = free_sizes(inputs)
    trial = Trial.draw(source, inputs, 2, sizes)
    feed = dict(trial.feeds[0])
    given = {found.port.name: feed.pop(found.port.name) for found in inputs}
    # What is left is the rows' lengths. As constants, they make masks that hide nothing.
    ports = tuple(found.port for found in inputs)
    traced = replace(trial.source, inputs=ports, arrays={**source.arrays, **feed})
    found = joined(trace(traced, given))
    roots: dict[str, str] = {}
    views = {one.port.name: declared(one, found, roots) for one in inputs}
    builder = Builder(found, dict(views), defaultdict(int, {roots[n]: sizes[n] for n in roots}))
    _convert_all(builder, source)
    names = Names()
    for name, view in views.items():
        view.layer.name = names.claim("" if name.startswith("onnx::") else name, "input")
    ends = {name: builder.view(tensor) for name, tensor in found.outputs.items()}
    first = source.outputs[0]
    try:
        ends[first], target = find_target(builder, first, contract, labels, classifier)
        outputs = _output_layers(builder, ends, names)
    except Invalid as failure:
        raise refuse(source, [Refusal("an output", first, failure.message)]) from None
    target = target and replace(target, name=names.claim(target.name, "label"))
    layers = _needed(builder.layers, outputs)
    for one in inputs:
        if one.kind == "image":
            image = views[one.port.name].layer
            readers = [n for n in layers if any(view.layer is image for view in n.sources)]
            finish_image(one, image, readers)
    title = name_from_file(contract.name.partition(".")[0] if contract else source.path.stem)
    return write_spec(title, layers, outputs, target, builder.towers, names)
