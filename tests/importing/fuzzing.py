"""Small valid models with random options, and ways to damage one."""

import random

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from .graphs import Graph

NUMBERS = [0, 1, 2, 3, -1, -2, 7, 64, 1000, 10**5, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 2.0, 1e-30, 1e6, 3e38, np.inf, -np.inf, np.nan]
WORDS = ["x", "input", "t0", "c0", "a.b", "class", "$x", '"""', "é\n", "x_lengths", "0", "label"]
WORDS += ["", ".weight" * 60 + "!", "SAME_UPPER", "VALID", "linear", "reflect", "a/" * 3000]
PLACES = ["../outside.bin", "own.bin", "a/../../outside.bin", ".", "", "missing", "a\0b", "x" * 999]
OPS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


def _window(r, rank, dilates):
    options = {"strides": [r.choice([1, 1, 2, 3]) for _ in range(rank)]}
    kernel = [r.randint(1, 3) for _ in range(rank)]
    if r.random() < 0.4:
        return kernel, options | {"auto_pad": r.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    if dilates and r.random() < 0.3:
        options["dilations"] = [r.randint(1, 2) for _ in range(rank)]
    return kernel, options | {"pads": [r.randrange(size) for size in kernel * 2]}


def _some(r, **options):
    """Each is left to its default half of the time."""
    return {key: value for key, value in options.items() if r.random() < 0.5}


def _convolution(r, g, x, shape):
    (kernel, options), group = _window(r, len(shape) - 2, True), r.choice([1, shape[1]])
    bias = [g.weight(2 * group)] * r.randint(0, 1)
    if r.random() < 0.5:
        weight = g.weight(2 * group, shape[1] // group, *kernel)
        return g.Conv(x, weight, *bias, group=group, **options)
    options |= _some(r, output_padding=[r.randrange(n) for n in options["strides"]])
    return g.ConvTranspose(x, g.weight(shape[1], 2, *kernel), *bias, group=group, **options)


def _pool(r, g, x, shape):
    kernel, options = _window(r, len(shape) - 2, False)
    options |= _some(r, ceil_mode=1) if g.opset >= 10 else {}
    if r.random() < 0.5:
        return g.MaxPool(x, kernel_shape=kernel, **options)
    return g.AveragePool(x, kernel_shape=kernel, **options, **_some(r, count_include_pad=1))


def _resize(r, g, x, shape):
    scales = [1.0, 1.0, *(r.choice([1.0, 2.0, 3.0, 1.5, 0.5]) for _ in shape[2:])]
    options = _some(r, mode="linear")
    if g.opset < 9:
        return g.Upsample(x, scales=scales, **options)
    if g.opset < 11:
        return (g.Upsample if g.opset == 9 else g.Resize)(x, np.float32(scales), **options)
    modes = ["pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    options |= _some(
        r,
        coordinate_transformation_mode=r.choice(modes[: 3 + (g.opset >= 19)]),
        nearest_mode=r.choice(["floor", "ceil", "round_prefer_ceil"]),
    )
    sizes = [np.float32([]), np.int64(np.multiply(shape, scales))]
    g.shape[0] = 1  # `sizes` fixes the batch
    return g.Resize(x, np.float32([]), *r.choice([sizes, [np.float32(scales)]]), **options)


def _operands(g, op, x, since, options=None, **operands):
    """They are attributes before the opset `since`."""
    if g.opset < since:
        return getattr(g, op)(x, **operands, **options or {})
    return getattr(g, op)(x, *operands.values(), **options or {})


def _dense(r, g, x, shape):
    if r.random() < 0.5:
        return g.MatMul(x, g.weight(shape[-1], 3))
    options = _some(r, alpha=0.5, beta=2.0, transB=1)
    weight = g.weight(*(3, int(np.prod(shape[1:])))[:: 1 if "transB" in options else -1])
    return g.Gemm(g.Flatten(x), weight, g.weight(*r.choice([(3,), (1, 3), (1,)])), **options)


def _arithmetic(r, g, x, shape):
    sizes = [r.choice([1, size]) for size in shape[r.randint(1, len(shape)) :]]
    other = r.choice([g.weight(*sizes, low=0.2), g.Sigmoid(x)])
    op = r.choice(["Add", "Sub", "Mul", "Div", "Max", "Min", "Mean", "Sum", "PRelu"])
    return getattr(g, op)(*[x, other][:: 1 if op == "Div" else r.choice([1, -1])])


def _branch(r, g, x, shape):
    def branch(op):
        name = f"{op}{len(g.nodes)}"
        nodes, results = [helper.make_node(op, [x], [name])], [onnx.ValueInfoProto(name=name)]
        return helper.make_graph(nodes, name, [], results)

    wide = g.Equal(g.Gather(g.Shape(x), 1), 2)
    return g.If(wide, then_branch=branch("Tanh"), else_branch=branch("Neg"))


def _other(r, g, x, shape):
    rank, width = len(shape), shape[1]
    axis = r.randrange(1, rank) - rank * (g.opset >= 11 and r.random() < 0.5)
    plain = ["Relu", "Tanh", "Softplus", "Abs", "Dropout", "Identity", "Selu", "Flatten"]
    reduction = r.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"])
    since, eps = 13 if reduction == "ReduceSum" else 18, _some(r, epsilon=0.1)
    pads = [r.randint(0, 1) * (at % rank > 1) for at in range(2 * rank)]
    bounds = {"starts": [r.randint(-3, 1)], "ends": [r.choice([-1, 2, 99])], "axes": [axis]}
    sloped = getattr(g, r.choice(["LeakyRelu", "Elu", "HardSigmoid"]))
    squashing = getattr(g, r.choice(["Softmax", "LogSoftmax"]))
    return r.choice(
        [
            lambda: getattr(g, r.choice([*plain, "GlobalMaxPool", "GlobalAveragePool"]))(x),
            lambda: sloped(x, **_some(r, alpha=0.3)),
            lambda: squashing(x, **_some(r, axis=axis)),
            lambda: _operands(g, reduction, x, since, _some(r, keepdims=0), axes=[axis]),
            lambda: _operands(
                g, "Clip", x, 11, min=r.choice([0.0, -0.5]), max=r.choice([6.0, 1.0])
            ),
            lambda: _operands(g, "Pad", x, 11, _some(r, mode="edge"), pads=pads),
            lambda: _operands(g, "Slice", x, 10, **bounds),
            lambda: _operands(g, "Unsqueeze", x, 13, axes=[r.randint(1, rank)]),
            lambda: g.Transpose(x, perm=[0, *r.sample(range(1, rank), rank - 1)]),
            lambda: g.Concat(x, g.Neg(x), axis=axis),
            lambda: g.Gather(x, r.choice([0, -1, [0]]), axis=axis),
            lambda: g.Reshape(x, g.Concat(g.Gather(g.Shape(x), [0]), [-1, shape[-1]], axis=0)),
            lambda: g.Mul(x, g.Expand(g.weight(1), g.Gather(g.Shape(x), [rank - 1]))),
            lambda: g.LRN(x, size=3, **_some(r, alpha=0.1, beta=0.5, bias=2.0)),
            lambda: g.BatchNormalization(x, *(g.weight(width, low=0.1) for _ in range(4)), **eps),
            lambda: g.InstanceNormalization(x, g.weight(width), g.weight(width), **eps),
            lambda: g.LayerNormalization(x, g.weight(shape[-1]), **eps),
        ]
    )()


def valid_model(seed, run):
    """`run` gives a model's result, and raises if the last node does not fit."""
    r = random.Random(seed)
    shape = [1, r.choice([1, 2, 3]), *(r.randint(4, 7) for _ in range(r.choice([1, 2, 2, 2, 3])))]
    g = Graph([r.choice([1, "n"]), *shape[1:]], r.choice([7, 9, 10, 11, 13, 17, 19, 21]))
    x = g.Identity(g.input)
    for _ in range(r.randint(1, 4)):
        count = len(g.nodes)
        writers = [_convolution, _pool, _resize, _dense, _arithmetic, _branch]
        try:
            y = r.choice([*writers, *[_other] * 4])(r, g, x, shape)
            result = run(g.model())
            if result.ndim < 2 or not result.size:
                break
            x, shape = y, result.shape
        except Exception:
            del g.nodes[count:]
    return g.model(x)


def _change_attribute(r, model, node):
    if not node.attribute or r.random() < 0.2:
        known = onnx.defs.has(node.op_type) and onnx.defs.get_schema(node.op_type).attributes
        name = r.choice(sorted(known or ["axis"]))
        node.attribute.add(name=name, type=known[name].type.value if known else AttributeProto.INT)
    attribute = r.choice(node.attribute)
    if attribute.type == AttributeProto.INTS:
        at = r.randint(0, len(attribute.ints))
        values = list(attribute.ints)
        values[at : at + r.choice([1, 1, 1, 0, 9])] = [r.choice(NUMBERS)] * r.choice([1, 1, 1, 0])
        attribute.ints[:] = values
    elif attribute.type == AttributeProto.INT:
        attribute.i = r.choice(NUMBERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = r.choice(FLOATS)
    elif attribute.type == AttributeProto.STRING:
        attribute.s = r.choice(WORDS).encode()
    else:
        attribute.type = r.randint(0, 10)


def _change_values(r, model, node):
    tensor = r.choice(model.graph.initializer)
    array = numpy_helper.to_array(tensor).copy()
    if r.random() < 0.3:
        array = r.choice([array.ravel(), array[None], array.ravel()[:0], array.ravel()[:1]])
    elif r.random() < 0.2:
        array = array.astype(r.choice(["f2", "f8", "i4", "i8", "u1", "?"]))
    else:
        array.flat[r.randrange(array.size)] = r.choice(FLOATS if array.dtype == "f4" else NUMBERS)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _change_storage(r, model, node):
    tensor, choice = r.choice(model.graph.initializer), r.random()
    if choice < 0.3:
        tensor.dims.append(r.choice(NUMBERS))
    elif choice < 0.5:
        tensor.data_type = r.randint(0, 30)
    else:
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=r.choice([*PLACES, *["own.bin"] * 4]))
        for key, value in _some(r, offset=r.choice(NUMBERS), length=len(tensor.raw_data)).items():
            tensor.external_data.add(key=key, value=str(value))
        tensor.ClearField("raw_data")


def _change_input(r, model, node):
    found, choice = model.graph.input[0].type.tensor_type, r.random()
    if choice < 0.2:
        found.elem_type = r.randint(0, 25)
    elif choice < 0.3:
        del found.shape.dim[r.randint(0, 3) :]
    elif choice < 0.4:
        found.shape.dim.extend(found.shape.dim[:1] * r.choice([1, 5, 70]))
    elif choice < 0.7:
        r.choice(found.shape.dim).dim_param = r.choice(WORDS)
    else:
        r.choice(found.shape.dim).dim_value = r.choice(NUMBERS)


def _names(model):
    graph = model.graph
    return [
        "input",
        *(t.name for t in graph.initializer),
        *(n for m in graph.node for n in m.output),
    ]


def _rewire(r, model, node):
    """This makes cycles too."""
    side = r.choice([node.input, node.input, node.output])
    names, at = list(side), r.randint(0, len(side))
    names[at : at + r.randint(0, 1)] = [r.choice(["", "new", *_names(model)])] * r.randint(0, 1)
    side[:] = names


def _rename(r, model, node):
    old, new, graph = r.choice(_names(model)), r.choice(WORDS), model.graph
    for named in (*graph.input, *graph.output, *graph.initializer):
        named.name = new if named.name == old else named.name
    for side in (side for each in graph.node for side in (each.input, each.output)):
        side[:] = [new if name == old else name for name in side]
    node.name = r.choice(WORDS)


def _change_op(r, model, node):
    node.op_type = r.choice(OPS)
    del node.attribute[: r.choice([0, 99, 99])]


def _change_model(r, model, node):
    choice = r.random()
    if choice < 0.4:
        model.opset_import[0].version = r.randint(0, 30)
    elif choice < 0.8:
        model.graph.output.add(name=r.choice(_names(model)))
    else:
        value = r.choice(["1", "{}", "[]", "null", '{"fields": 1}', "[" * 5000])
        model.metadata_props.add(key=r.choice(["netc", "netc.export"]), value=value)


def _nest(r, model, node):
    """The node goes into a branch, or into a function, which may call itself."""
    inner, name = onnx.NodeProto.FromString(node.SerializeToString()), f"f{len(model.functions)}"
    if r.random() < 0.5:
        inner.output[:] = [f"{result}'" for result in inner.output]
        results = [onnx.ValueInfoProto(name=result) for result in inner.output]
        branch = helper.make_graph([inner], "branch", [], results)
        model.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
        condition = [r.choice(["yes", "yes", "input"])]
        outer = helper.make_node(
            "If", condition, node.output, then_branch=branch, else_branch=branch
        )
    else:
        outer = helper.make_node(name, node.input, node.output, domain="own")
        model.opset_import.add(domain="own", version=1)
        body, opsets = [r.choice([inner, inner, outer])], model.opset_import
        model.functions.append(
            helper.make_function("own", name, node.input, node.output, body, opsets)
        )
    node.CopyFrom(outer)


CHANGES = [_change_attribute, _change_values, _change_input] * 2
CHANGES += [_change_storage, _rewire, _rename, _change_op, _change_model, _nest]


def damaged(model, seed):
    """The bytes of a changed copy."""
    r, model = (
        random.Random(f"damage {seed}"),
        onnx.ModelProto.FromString(model.SerializeToString()),
    )
    if r.random() < 0.8:
        for _ in range(r.choice([1, 1, 2, 3])):
            try:
                with np.errstate(all="ignore"):
                    r.choice(CHANGES)(r, model, r.choice(model.graph.node))
            except Exception:  # an earlier change has left this one nothing to work on
                continue
        return model.SerializeToString()
    content = bytearray(model.SerializeToString())
    for _ in range(r.choice([1, 1, 2, 5])):
        at = r.randrange(len(content))
        content[at : at + r.choice([1, 1, 1, 0, 4])] = r.randbytes(r.choice([1, 1, 1, 0]))
    return bytes(content)
