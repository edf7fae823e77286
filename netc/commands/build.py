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
        print_json(built)
        return
    state = "trained" if built.trained else "untrained"
    print(f"built {built.folder}: {built.parameters:,} parameters, {state}")
    for path in built.models:
        print(f"  {path}")
