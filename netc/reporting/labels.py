"""How well each of several labels is found, and the examples that go most wrong."""

import numpy as np

from netc_runtime import data
from netc_runtime.contract import Output
from netc_runtime.evaluation.tallies import tally_for
from netc_runtime.sampling import Sampling

from .markup import Html, number, remark, row, table, tag
from .subject import Subject, shown

_LISTED, _CARDS = 30, 16


def _part(subject: Subject, examples: data.Examples, output: Output, field: data.Labels) -> Html:
    tally, rows, errors, guesses = tally_for(output, field), [], [], []
    for taken, batch, found in subject.model.stream(examples, sampling=Sampling(seed=0)):
        tally.add(found, batch)
        rows += taken.tolist()
        errors += np.abs(found.probabilities(output.name) - batch[field.name]).max(1).tolist()
        guesses += found.labels(output.name)
    scores = tally.scores()
    figures = ", ".join(f"{name} {number(value)}" for name, value in scores.metrics.items())
    lines = [
        [c["label"], c["count"], *(number(c[key]) for key in ("precision", "recall", "f1"))]
        for c in sorted(scores.classes, key=lambda c: c["f1"])[:_LISTED]
    ]
    worst = [place for place in np.argsort(errors)[::-1][:_CARDS] if errors[place] > 0.5]
    given = subject.model.contract.required
    cards = (
        tag(
            "div",
            (shown(source, batch[source.name][0]) for source in given),
            tag("div", "true: ", shown(field, batch[field.name][0])),
            tag("div", "guess: ", tag("q", ", ".join(guesses[place]) or "no label")),
            class_="card wide",
        )
        for place, batch in zip(worst, subject.take(rows[place] for place in worst), strict=True)
    )
    return tag(
        "div",
        remark(f"{field.name}, on {len(rows):,} examples: {figures}. The weakest labels:"),
        table(["label", "count", "precision", "recall", "f1"], lines),
        [remark("The surest mistakes:"), row(cards)] if worst else None,
    )


def labels(subject: Subject) -> list[Html]:
    contract = subject.model.contract
    return [
        _part(subject, subject.examples, output, field)
        for output in contract.outputs
        if subject.examples and isinstance(field := contract.target_of(output), data.Labels)
    ]
