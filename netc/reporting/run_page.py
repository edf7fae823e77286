"""The page for one run."""

from netc.drawing import draw_svg
from netc.passes import inline, parameter_count
from netc.spec import dump

from . import classes, vision
from .attention import attention
from .curves import curves, gradients
from .labels import labels
from .markup import Html, Section, number, page, remark, table, tag
from .runs import Run, figures
from .samples import samples, saved_samples
from .subject import Subject


def _facts(run: Run) -> list[Html]:
    outcome, facts = run.outcome, {}
    facts["run"] = f"{outcome.run}, {outcome.status}" if outcome.run else outcome.status
    if run.network:
        facts["parameters"] = f"{parameter_count(inline(run.network.graph)):,}"
    if kept := outcome.kept:
        facts["epochs"] = str(len(run.history))
        facts["training took"] = f"{sum(row['seconds'] for row in run.history):,.1f} s"
        facts["figures of epoch"] = str(run.history.index(kept) + 1)
    facts |= {name: number(value) for name, value in figures(kept).items()}
    failure = [tag("pre", outcome.error, class_="failed")] if outcome.error else []
    notes = [tag("p", note, class_="note") for note in run.notes]
    return [remark(str(outcome.folder)), table(facts, [facts.values()]), *failure, *notes]


def run_page(run: Run, subject: Subject | None, rows: str | None) -> tuple[str, list[Section]]:
    """`rows` says where the subject's examples come from."""
    network, sections = run.network, []
    if network:
        diagram = tag("div", Html(draw_svg(network)), class_="diagram")
        sections.append(Section("Network", [diagram]))
    sections += [
        Section("Curves", curves(run.history)),
        Section("Gradients", gradients(run.history)),
    ]
    made, grids = samples(subject) if subject else ([], [])
    if subject:
        sections += [
            Section("Confusion", classes.confusion(subject)),
            Section("Guesses", classes.guesses(subject)),
            Section("Worst mistakes", classes.mistakes(subject)),
            Section("Labels", labels(subject)),
            Section("Attention", attention(subject)),
        ]
    sections += [
        Section("Samples", made + saved_samples(run.samples)),
        Section("Latent grid", grids),
    ]
    if subject:
        sections += [
            Section("Kernels", vision.kernels(subject)),
            Section("Feature maps", vision.feature_maps(subject)),
            Section("Nearest images", vision.nearest_images(subject)),
        ]
    if network:
        # Rows that are written in the spec are data, of which a page holds only a few examples.
        spec = {key: value for key, value in network.resolved.items() if key != "data"}
        text = tag("details", tag("summary", "Without its data section"), tag("pre", dump(spec)))
        sections.append(Section("Spec", [text]))
    title = network.name if network else run.outcome.folder.name
    return page(title, [_facts(run), rows and remark(rows)], sections), sections
