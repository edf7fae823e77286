"""How large a spec may be. Each is far above real use, and docs/limits.md lists them."""

from netc.diagnostics import Error, Position, error

FILE_BYTES = 32_000_000
FILE_MARKS = 2_000_000  # line ends and YAML's punctuation, which every value follows
YAML_DEPTH = 64
ALIASED_VALUES = 100_000
FILES, FILE_DEPTH = 200, 20  # through `extends`, `imports` and modules
LAYERS = 100_000  # a use of a block or a module counts as one, plus all that it runs
BLOCK_DEPTH = 24
PARAM_DEPTH = 40
EXPRESSION_CHARACTERS, EXPRESSION_NODES, EXPRESSION_VALUES = 2000, 500, 50_000
TENSOR_VALUES = 2**40
PARTS = 1000  # entries, stages, a stage's steps, and a step's repeats


def too_many_layers(at: Position) -> Error:
    return error("too-large", f"a network can have at most {LAYERS:,} layers", at)
