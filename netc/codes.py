"""Every error code, with its causes. `python docs/generate.py` writes docs/errors.md from this."""

CODES = {
    "The spec's text": {
        "yaml": (
            "Invalid YAML, or valid YAML that is surely a slip, such as `{kernel:3}` or `{kernel: "
            "(3, 3)}`"
        ),
        "encoding": "A spec or a file of class names is not UTF-8",
        "no-file": (
            "A spec, a file of weights or a part of a build folder is missing or cannot be read"
        ),
        "newer-format": (
            "The spec, the weights or the model is in a format version that this netc does not read"
        ),
        "duplicate-key": "A mapping has one key twice",
        "unknown-key": "A mapping has a key that means nothing there",
        "missing-key": "A required section, option or block param is absent",
        "bad-option": (
            "An option, in a spec or on the command line, has a wrong type or value, or does not "
            "apply"
        ),
        "bad-expression": "A `$` expression or a formula cannot be read or worked out",
        "bad-name": "A name cannot be used in emitted code",
        "duplicate-name": "Two layers, inputs, blocks, modules, entries or metrics have one name",
        "unknown-name": "No layer, input, param, entry or metric has this name at this point",
        "unknown-op": "No op, block, module or function has this name",
        "plugin": "An installed package offers this op, and fails to provide it",
        "circular": "Specs, params or blocks need one another",
        "too-large": "The spec is over a [limit](limits.md), or memory ran out",
    },
    "The network": {
        "bad-layer": "A layer is not one op with its options, or cannot stand in this place",
        "bad-inputs": "A layer has the wrong number of inputs, or `from` is missing or unused",
        "shape-mismatch": (
            "Shapes that must agree do not: in a layer, a loss, a module's call or `predicts`"
        ),
        "unexpected-shape": "A layer's shape is not the one in its `expect`",
        "bad-rank": (
            "The input has too many or too few axes for the op, or has them in another order"
        ),
        "bad-axis": "The input lacks this axis, or values inside and outside a `map` are mixed",
        "free-axis": "The op needs a fixed size on an axis that is free",
        "ragged": (
            "The op would read the padding after a row's end, or an axis is ragged in only some "
            "inputs"
        ),
        "bad-type": (
            "The op cannot take this kind of value: text, class ids, pixels or probabilities"
        ),
        "bad-groups": "The channels do not divide into this many groups or pieces",
        "towers": (
            "A width does not divide between the towers, `reads` does not fit the input's towers, "
            "or `--towers` does not name one device for each tower"
        ),
        "too-small": "The input is smaller than the window, the slice or the crop",
        "too-wide": "One tensor would have more than 2^40 values",
        "bad-tie": "The two weights differ in shape, or the layer has no single weight",
        "label-mismatch": (
            "Values that are combined or compared stand for different classes or tokens"
        ),
        "softmax-twice": "A loss that applies softmax or sigmoid itself is given probabilities",
        "leak": (
            "The scores for a token or a pixel [would see it](spec.md#the-causality-check), or a "
            "later one"
        ),
        "no-gradient": (
            "A step's loss does not reach a layer that the step updates, or reaches no trained "
            "weight"
        ),
        "target-range": "A target of `bce` or `cross_entropy` can lie outside 0..1",
        "unused-layer": "Warning: no output, entry or loss reads this layer",
        "zero-weights": "Warning: all of a layer's weights start at 0",
        "assumed-size": "Note: a size is `auto`, and there is no data to take it from",
    },
    "Data": {
        "no-data": "No data is named, or its path does not exist",
        "bad-data": "The data's layout, a column or a cell does not fit the spec's inputs",
        "bad-image": "An image cannot be decoded",
        "changed-data": (
            "The data looks like the training data with rows changed, so its splits cannot be "
            "found again"
        ),
        "download": "A download failed, or has the wrong checksum",
    },
    "Building and training": {
        "exists": "`netc new` or `netc import` would have to replace a file",
        "edited-file": (
            "A build would replace a file that you edited, or an export for Triton or the web a "
            "folder that holds your files; as a note, a build kept your version"
        ),
        "edited-model": "An edited `model.py` fails, or no longer computes what the spec does",
        "bad-weights": "A file of weights or a checkpoint is damaged, or of another kind",
        "weights-mismatch": (
            "The weights do not fit the spec's layers, and those are not marked `new`"
        ),
        "changed-function": "The weights were trained in a network that computes something else",
        "weights": "Note: which weights a build took, kept or started afresh",
        "busy": "Another run or command is writing to the build folder",
        "no-run": "There is no run to resume",
        "training": "Training cannot start or go on",
        "diverged": "The loss or the weights stopped being finite in training",
        "missing-package": "The command needs an optional package, such as torch",
        "io": "The system refused a read or a write",
    },
    "Importing": {
        "unsupported-op": "An ONNX model has nodes or an input that no layer can stand for",
        "outside-folder": (
            "A model's external weights are outside its folder, behind a link, or not a plain file"
        ),
        "imported": "A note: an input or an output has a new name, or a scaling was assumed",
    },
    "Running a model": {
        "bad-model": (
            "The file is not an ONNX model, or lacks what the command needs, such as the metadata "
            "that netc writes"
        ),
        "bad-input": "The values given do not fit the model's inputs",
        "device": "The device is unknown, or CUDA or TensorRT was asked for and cannot be used",
        "out-of-memory": "The model, or a batch, does not fit in the device's free memory",
        "run-failed": "ONNX Runtime failed while it ran the model",
        "mismatch": (
            "`netc verify` found that PyTorch and ONNX differ, or a target's passes or an import "
            "moved the results"
        ),
        "accuracy": "An export in fp16 or int8 loses more than `--max-loss` allows",
    },
}
