from . import options
from .printing import print_json, remark, reported


def command(
    spec: options.Spec,
    output: options.OutputFolder = None,
    weights: options.Weights = None,
    data: options.Data = None,
    overrides: options.Overrides = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write the PyTorch project, the weights and the ONNX files."""
    from netc.api.building import build

    with reported(as_json):
        built = build(
            spec, output, weights=weights, data=data, overrides=overrides or (), force=force
        )
    remark(*built.remarks)
    if as_json:
        return print_json(built)
    state = "trained" if built.trained else "untrained"
    print(f"built {built.folder}: {built.parameters:,} parameters, {state}")
    return print(*(f"  {path}" for path in built.models), sep="\n")
