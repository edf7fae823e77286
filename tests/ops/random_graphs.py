"""Random specs, each a function of its seed.

A spec grows one layer at a time. Options are drawn to suit the shape that the layer reads, and a
layer that the compiler refuses is drawn again. Values stay near 1 and away from poles, so that two
correct back ends agree closely.
"""

import copy
import math
import random

import netc
from netc.ir import Free
from tests.support import compile_document

MOST_VALUES = 4000  # in one example of one layer
ACTIVATIONS = [
    *("relu", "sigmoid", "tanh", "hardswish", "softplus", "abs", "negate", "relu6"),
    *("hardsigmoid", "silu", "gelu", "elu", "leaky_relu", "identity"),
    {"gelu": {"approximate": "tanh"}},
    {"elu": 2},
    {"leaky_relu": 0.2},
    {"clamp": {"low": -0.5, "high": 1}},
    {"clamp": {"high": -0.25}},
    {"clamp": {"low": 0.25}},
]
FORMULAS = [
    "x * 2 - 1",
    "1 - x / 3",
    "-x ** 2 / 4 + 0.5",
    "2 ** tanh(x)",
    "exp(tanh(x))",
    "log(abs(x) + 1)",
    "sqrt(x * x + 1)",
    "x * sigmoid(1.702 * x)",
    "max(x, 0.25) - min(-0.5, x)",
    "x - mean(x, axis=-1, keep=true) / 2",
    "1 / (abs(x) + 1) * x",
    "x * $gain + 0",
    "(x + OTHER) / 2",
    "x / (1 + OTHER ** 2)",
    "max(x, -OTHER)",
]
BLOCKS = {
    "residual": {
        "params": {"width": 6, "stride": 1, "slope": 0.1},
        "layers": [
            {"conv": {"filters": "$width", "kernel": 3, "pad": 1, "stride": "$stride"}},
            {"batchnorm": {"name": "norm", "act": {"leaky_relu": "$slope"}}},
            {
                "conv": {
                    "name": "shortcut",
                    "from": "input",
                    "filters": "$width",
                    "kernel": 1,
                    "stride": "$stride",
                    "when": "$stride != 1 or $input.channels != $width",
                }
            },
            {"add": {"from": ["norm", "shortcut"]}},
        ],
    },
    "window": {
        "params": {"kernel": 2, "stride": 1, "grow": False},
        "layers": [
            {"conv": {"filters": "$input.channels", "kernel": "$kernel", "pad": "same"}},
            {"avgpool": {"kernel": "$kernel", "stride": "$stride", "pad": "$kernel // 2"}},
            {"upsample": {"scale": "$stride", "when": "$grow"}},
        ],
    },
    "perceptron": {
        "params": {"width": 6, "depth": 1, "scale": 1},
        "layers": [
            {"dense": {"units": "$width * 2", "act": "tanh", "repeat": "$depth"}},
            {"split": {"name": "halves", "parts": 2}},
            {"expr": "halves.0 * sigmoid(halves.1) * $scale"},
        ],
    },
    "mix": {
        "inputs": ["left", "right"],
        "params": {"share": 0.5},
        "layers": [
            {"expr": "left * $share + tanh(right)"},
            {"relu": {"when": "$share > 0.4"}},
        ],
    },
}
WRONG_VALUES = [
    *(0, -1, 1, 2, 7, 2**31 - 1, 10**30, 0.5, 1e300, -1e300, True, None),
    *("", "same", "own", "C", "T", "nothing", "$nothing", "$gain", "l0", "l1.0", "input"),
    *([], [0], [1, 2], [2, 2, 2, 2], [[0], [3]], [[]], ["C", "C"], ["l0", "l0"], {}, {"a": 1}),
]
STRAY_KEYS = [
    *("from", "act", "axis", "pad", "stride", "kernel", "groups", "towers", "reads", "repeat"),
    *("each", "when", "tie", "expect", "size", "init", "dropout", "name", "value", "eps"),
]


def spatial(found):
    return [size for size, axis in zip(found.shape, found.axes, strict=True) if axis != "C"]


def channels(found):
    size = dict(zip(found.axes, found.shape, strict=True)).get("C")
    return size if isinstance(size, int) else 1


def divisors(number):
    return [n for n in range(1, number + 1) if number % n == 0]


class Grower:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.towers = self.pick([1, 1, 1, 2, 2, 3])
        self.document = {"netc": 1, "name": "Net", "params": {"gain": 1.5}, "towers": self.towers}
        self.document |= {"inputs": {"a": self.first_input()}, "layers": []}
        if self.chance(0.15):
            self.document["inputs"]["b"] = self.pick(
                [dict(self.document["inputs"]["a"]), {"type": "class", "classes": 4}]
            )
        self.count = 0
        self.types = {}

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, probability=0.5, **choices):
        return {key: self.pick(among) for key, among in choices.items() if self.chance(probability)}

    def sizes(self, x, *choices):
        """One for all spatial axes, or one for each."""
        return self.pick(choices) if self.chance(0.6) else [self.pick(choices) for _ in spatial(x)]

    def width(self):
        # Multiples of 8 and 16 bring in ONNX Runtime's blocked layouts.
        return self.towers * self.pick([1, 2, 2, 3, 4, 4, 8, 16])

    def first_input(self):
        def size(free=None):
            return free if free and self.chance(0.35) else self.random.randint(2, 9)

        depth = self.pick([1, 2, 3, 4, 6, 8, 16])
        shapes = [
            [self.pick([4, 6, 12])],
            *[[size("T"), depth]] * 2,
            [depth, size("L")],
            *[[depth, size("H"), size("W")]] * 5,
            *[[self.pick([1, 2, 4]), size(), size("H"), size()]] * 2,
            ["T", 2, size(), size()],
        ]
        if self.chance(0.75):
            scale = self.some(0.1, scale=["standard"])
            return {"type": "tensor", "shape": self.pick(shapes), **scale}
        image = {"type": "image", "shape": [self.pick([1, 3]), size(), size()]}
        return self.pick(
            [
                image,
                image | {"mean": 120, "std": 70},
                image | {"mean": 100, "std": 60},
                {"type": "class", "classes": 5},
                {"type": "class", "classes": 3, "shape": [size(), size()]},
                {"type": "text", "vocab": 12},
            ]
        )

    def wiring(self, x):
        rows = [
            self.random.sample(range(x.towers), self.random.randint(1, x.towers))
            for _ in range(self.towers)
        ]
        choices = [{}, {"towers": 1}, {"reads": rows}]
        return self.pick(choices + [{"reads": "own"}] * 2 * (x.towers == self.towers))

    def convolution(self, x):
        op = self.pick(["conv", "conv", "deconv"])
        options = {"filters": self.width(), "kernel": self.sizes(x, 1, 2, 3, 3, 4)}
        options |= self.some(stride=[self.sizes(x, 1, 2, 3)])
        options |= self.some(0.7, pad=["same", "same", "valid", self.sizes(x, 0, 1, 2)])
        options |= self.some(0.2, dilation=[self.sizes(x, 1, 2)], bias=[False])
        options |= self.some(0.3, groups=divisors(math.gcd(channels(x), options["filters"])))
        if op == "deconv":
            options |= self.some(0.3, output_pad=[self.sizes(x, 0, 1)])
        return op, options | self.wiring(x)

    def pool(self, x):
        op = self.pick(["maxpool", "maxpool", "avgpool", "avgpool", "medianpool"])
        options = {"kernel": self.sizes(x, 1, 2, 3, 3, 4)}
        options |= self.some(0.7, stride=[self.sizes(x, 1, 2, 3)])
        options |= self.some(pad=["same", "valid", self.sizes(x, 0, 1, 1)])
        return op, options | self.some(0.4 * (op != "medianpool"), ceil=[True])

    def padding(self, x):
        uneven = [[self.pick([0, 1, 2]), self.pick([0, 1, 3])] for _ in spatial(x)]
        how = [{}, {}, {}, {"value": -1.5}, {"mode": "reflect"}, {"mode": "replicate"}]
        return "pad", {"amount": self.pick([self.sizes(x, 0, 1, 2), uneven]), **self.pick(how)}

    def resizing(self, x):
        return self.pick(
            [
                ("upsample", {"scale": self.sizes(x, 1, 2, 3)}),
                ("upsample", {"scale": self.sizes(x, 1, 2, 3), "mode": "linear"}),
                ("upsample", {"size": self.sizes(x, 1, 4, 7, 12), "mode": "linear"}),
                ("upsample", {"size": [n * 2 if isinstance(n, int) else 4 for n in spatial(x)]}),
                ("crop", {"size": self.sizes(x, 1, 2, 3)}),
                ("globalavgpool", self.some(keep=[True])),
                ("globalmaxpool", self.some(keep=[True])),
                ("lrn", {"alpha": 0.5} | self.some(size=[2, 3, 4], beta=[0.5], over=["sum"])),
            ]
        )

    def normalisation(self, x):
        # A large eps, as a few values that happen to be close would magnify rounding.
        fitting = [n for n in divisors(channels(x)) if n % x.towers == 0 and n < x.size]
        return self.pick(
            [
                ("batchnorm", self.some(eps=[0.1])),
                ("layernorm", {"eps": 0.1}),
                ("groupnorm", {"groups": self.pick(fitting or [1]), "eps": 0.1}),
            ]
        )

    def dense(self, x):
        if x.axes[-1:] != ("C",):
            return self.pick([("flatten", {}), ("globalavgpool", {})])
        options = self.some(0.15, bias=[False], transpose=[True])
        return "dense", {"units": self.width(), **options, **self.wiring(x)}

    def shaping(self, x):
        axes = list(x.axes) or ["C"]
        axis = self.pick([*axes, *axes, -1, 0])
        first = self.pick(divisors(x.size))
        second = self.pick(divisors(x.size // first))
        bounds = self.some(0.6, start=[0, 1, 2, -2], stop=[-1, 2, 3], step=[2, 3])
        over = [axis, self.random.sample(axes, self.random.randint(1, len(axes)))]
        how = self.some(0.7, how=["mean", "sum", "max", "min"], keep=[True])
        return self.pick(
            [
                ("flatten", {}),
                ("reshape", {"shape": self.pick([[first, -1], [first, second, -1]])}),
                *[("transpose", {"order": self.random.sample(axes, len(axes))})] * 2,
                ("slice", {"axis": axis, **bounds}),
                ("split", {"axis": axis, "parts": self.pick([2, 3])}),
                ("split", {"parts": [1, max(channels(x) - 1, 1)]}),
                ("reduce", self.some(0.9, axis=over) | how),
                ("maxout", {"pieces": self.pick(divisors(channels(x))[:3])}),
                (self.pick(["softmax", "log_softmax"]), self.some(axis=[axis])),
                ("dropout", {"rate": 0.25}),
            ]
        )

    def activation(self, x):
        layer = self.pick(ACTIVATIONS)
        if isinstance(layer, str):
            return layer, {}
        ((op, options),) = layer.items()
        main = {"elu": "alpha", "leaky_relu": "slope"}
        return op, dict(options) if isinstance(options, dict) else {main[op]: options}

    def alike(self, x):
        """The name of a value that may well combine with one of type `x`."""
        same = [name for name, y in self.types.items() if y.shape == x.shape]
        near = [name for name, y in self.types.items() if y.axes == x.axes]
        return self.pick((same if self.chance(0.7) else near) or ["a"])

    def join(self, x):
        op = self.pick(
            ["add", "subtract", "multiply", "average", "maximum", "minimum", "concat", "concat"]
        )
        others = [self.alike(x) for _ in range(self.pick([1, 1, 1, 2]))]
        if self.chance(0.05):
            return "crop", {"from": others[:1]}
        options = {"axis": [*x.axes, "C"]} if op == "concat" else {"broadcast": [True]}
        return op, {"from": others, **self.some(**options)}

    def formula(self, x):
        return "expr", {"formula": self.pick(FORMULAS).replace("OTHER", self.alike(x))}

    def block(self, x):
        widths = [self.width(), self.width(), channels(x)]
        choices = [("mix", {"share": [0.25, 0.75]})]
        if x.rank > 1:
            choices += [
                ("residual", {"width": widths, "stride": [1, 2], "slope": [0.1, 0.3, 1]}),
                ("window", {"kernel": [1, 2, 3], "stride": [1, 2], "grow": [True, False]}),
            ]
        if x.axes[-1:] == ("C",):
            choices += [("perceptron", {"width": widths, "depth": [1, 2], "scale": [2, 0.5]})] * 2
        op, params = self.pick(choices)
        options = self.some(**params)
        if self.chance(0.4):
            key = self.pick(list(params))
            options.pop(key, None)
            options["each"] = {key: [self.pick(params[key]) for _ in range(2)]}
        return op, options | ({"from": [self.alike(x)]} if op == "mix" else {})

    def mapping(self, x):
        axis = self.pick([axis for axis in x.axes if axis != "C"] or ["C"])
        inner = x.without(x.axes.index(axis)) if axis in x.axes else x
        makers = [self.dense, self.normalisation, self.activation, self.shaping, self.mapping]
        makers += [self.convolution, self.convolution, self.pool] * (inner.rank > 1)
        drawn = [self.pick(makers[: 4 if inner.rank < 2 else None])(inner)]
        drawn += [self.activation(inner)] * self.chance(0.5)
        return "map", {"axis": axis, "layers": [{op: options} for op, options in drawn]}

    def encoding(self, x):
        if x.dtype == "uint8":
            return "crops", {"size": self.sizes(x, 2, 3), **self.some(mirror=[False])}
        return ("counts", {}) if x.axes == ("T",) else ("embed", {"size": 6})

    def draw(self, source, x):
        makers = [self.dense, self.normalisation, self.activation, self.formula, self.block]
        makers += [self.shaping, self.shaping, self.join, self.join]
        if x.rank > 1:
            makers += [self.convolution, self.pool, self.resizing] * 2
            makers += [self.convolution, self.padding, self.mapping]
        if x.dtype != "float32":
            makers += [self.encoding] * 24
        if "crop" in x.axes or x.rank > 3:
            makers += [self.mapping] * 4
        if any("pad" in layer for layer in self.document["layers"][-1:]):
            makers += [self.pool, self.pool, self.convolution] * 8  # what an optimiser would fuse
        op, options = self.pick(makers)(x)
        options["from"] = [source, *options["from"]] if "from" in options else source
        options |= self.some(0.2, act=ACTIVATIONS)
        options |= self.some(0.05, repeat=[1, 2, 3], dropout=[0.5], when=[False, "$gain > 1"])
        return op, options

    def compiled_types(self, layers):
        used = {op: BLOCKS[op] for layer in layers for op in layer if op in BLOCKS}
        document = self.document | {"layers": layers} | ({"blocks": used} if used else {})
        # Raw pixels and ids cannot be outputs, so a stand-in is.
        graph = compile_document(document | {"layers": [*layers, self.opening()]}).graph
        values = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
        if max(value.type.size * 6 ** count_free(value.type) for value in values) > MOST_VALUES:
            return None
        self.document = document
        names = {*self.document["inputs"], *(f"l{n}" for n in range(self.count + 1))}
        return {v.name: v.type for v in values if v.name.partition(".")[0] in names}

    def grow(self):
        inputs = compile_document(self.document | {"layers": [self.opening()]}).graph.inputs
        self.types = {value.name: value.type for value in inputs}
        wanted, read = self.random.randint(2, 8), set()
        for _ in range(40):
            names = list(self.types)
            source = names[-1] if self.count and self.chance(0.75) else self.pick(names)
            op, options = self.draw(source, self.types[source])
            layer = {op: {"name": f"l{self.count}", **options}}
            try:
                types = self.compiled_types([*self.document["layers"], layer])
            except netc.Error:
                continue
            if types:
                self.types, self.count = types, self.count + 1
                read.add(source)
            if self.count == wanted:
                break
        # Only the ends are outputs: an output in the middle would stop ONNX Runtime's fusions.
        ends = [n for n in self.types if n not in read and n not in self.document["inputs"]]
        for index, name in enumerate(ends):
            if self.types[name].pending or self.types[name].dtype != "float32":
                ends[index] = f"end{index}"
                self.document["layers"].append(self.numbers(name, ends[index]))
        return copy.deepcopy(self.document | {"outputs": ends})

    def numbers(self, source, name):
        """A layer that gives numbers, whatever kind of input `source` passes on."""
        found = self.types[source]
        text = found.dtype == "int64" and found.axes == ("T",)
        return {"counts" if text else "identity": {"name": name, "from": source}}

    def opening(self):
        op = "counts" if self.document["inputs"]["a"]["type"] == "text" else "identity"
        return {op: {"name": "opening", "from": "a"}}


def count_free(found):
    return sum(isinstance(size, Free) for size in found.shape)


def valid_spec(seed):
    return Grower(seed).grow()


def mutated(document, seed):
    """The spec with one slip in it. Most such specs are wrong, and some are other valid ones."""
    chooser, document = random.Random(seed), copy.deepcopy(document)
    lists = [document["layers"]] * 3 + [b["layers"] for b in document.get("blocks", {}).values()]
    layers = chooser.choice(lists)
    index = chooser.randrange(len(layers))
    ((op, options),) = layers[index].items()
    slip, wrong = chooser.randrange(8), copy.deepcopy(chooser.choice(WRONG_VALUES))
    if slip == 0:
        del layers[index]
    elif slip == 1:
        layers[index] = {chooser.choice([*netc.ir.REGISTRY, "nothing"]): options}
    elif slip == 2:
        document["inputs"]["a"] = Grower(seed + 1).document["inputs"]["a"]
    elif not isinstance(options, dict):
        layers[index] = {op: wrong}
    elif slip == 3:
        del options[chooser.choice(list(options))]
    elif slip == 4:
        options[chooser.choice(STRAY_KEYS)] = wrong
    else:
        own = [key for key in options if key not in ("name", "from")]
        options[chooser.choice(own or list(options))] = wrong
    return document
