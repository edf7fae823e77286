"""A classifier's confusions, guesses and mistakes."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from netc_runtime import data

from .markup import Html, figure, heat_table, picture, remark, row, table, tag
from .subject import Guesses, Subject, shown

_MOST_CELLS, _MOST_PIXELS, _LISTED, _CARDS = 30, 250, 15, 16


def _each(subject: Subject, part: Callable[[Guesses], list[Html]]) -> list[Html]:
    every = subject.survey.guesses if subject.survey else []
    parts = [(found.output, part(found)) for found in every]
    return [tag("div", tag("h3", name) if every[1:] else None, p) for name, p in parts if p]


def _overview(answers: np.ndarray, guessed: np.ndarray, count: int) -> Html:
    """A pixel for each pair of classes, or for each square of such pairs."""
    step = -(-count // _MOST_PIXELS)
    counts = np.zeros((-(-count // step),) * 2)
    np.add.at(counts, (answers // step, guessed // step), 1)
    shares = np.sqrt(counts / counts.sum(1, keepdims=True).clip(1))[..., None]
    ink = np.where(np.eye(len(counts), dtype=bool)[..., None], [23, 92, 170], [198, 47, 62])
    squares = f" A pixel holds {step} by {step} classes." * (step > 1)
    image = picture(246 + shares * (ink - 246), "confusion matrix", 2 * _MOST_PIXELS)
    return figure(image, f"All {count:,} classes, with mistakes in red.{squares}")


def _confusion(found: Guesses) -> list[Html]:
    labels, answers, guessed = found.labels, found.answers, found.best[:, 0]
    text = f"{np.mean(answers == guessed):.1%} of {len(answers):,} examples are right"
    if len(labels) > (top := found.best.shape[1]):
        among = (found.best == answers[:, None]).any(1).mean()
        text += f", and {among:.1%} have their class among the first {top} guesses"
    lead = remark(f"{text}. A row is a true class, and a column a guess.")
    present = np.union1d(answers, guessed)
    if len(present) <= _MOST_CELLS:
        counts = np.zeros((len(present),) * 2, int)
        np.add.at(counts, (present.searchsorted(answers), present.searchsorted(guessed)), 1)
        names = [labels[index] for index in present]
        return [lead, heat_table(names, names, counts / counts.sum(1)[:, None].clip(1), counts)]
    wrong = answers != guessed
    totals, missed = Counter(answers.tolist()), Counter(answers[wrong].tolist())
    pairs = Counter(zip(answers[wrong].tolist(), guessed[wrong].tolist(), strict=True))
    commonest = (
        (labels[answer], labels[guess], f"{count} of {totals[answer]}")
        for (answer, guess), count in pairs.most_common(_LISTED)
    )
    weakest = ((labels[c], f"{count} of {totals[c]}") for c, count in missed.most_common(_LISTED))
    lists = [table(["class", "taken for", "times"], commonest), table(["class", "wrong"], weakest)]
    return [lead, row(_overview(answers, guessed, len(labels)), lists if pairs else None)]


def _cards(subject: Subject, found: Guesses, places: np.ndarray) -> Html:
    assert subject.survey
    given, cards = subject.model.contract.required, []
    wide = not all(isinstance(field, data.Picture) for field in given)
    for place, batch in zip(places, subject.take(subject.survey.rows[places]), strict=True):
        answer = found.answers[place]
        bars = (
            tag(
                "div",
                tag("span", found.labels[guess]),
                tag("span", f"{share:.0%}"),
                class_="guess" + " right" * bool(guess == answer),
                style=f"--share:{share:.1%}",
                title=found.labels[guess],
            )
            for guess, share in zip(found.best[place], found.shares[place], strict=True)
        )
        inputs = (shown(field, batch[field.name][0]) for field in given)
        name = tag("b", "true: ", found.labels[answer], title=found.labels[answer])
        cards.append(tag("div", inputs, name, bars, class_="card" + " wide" * wide))
    return row(cards)


def confusion(subject: Subject) -> list[Html]:
    return _each(subject, _confusion)


def guesses(subject: Subject) -> list[Html]:
    def part(found: Guesses) -> list[Html]:
        assert subject.survey
        text = "Examples drawn at random, each with its true class and the likeliest guesses."
        return [remark(text), _cards(subject, found, subject.survey.rows.argsort()[: _CARDS // 2])]

    return _each(subject, part)


def mistakes(subject: Subject) -> list[Html]:
    def part(found: Guesses) -> list[Html]:
        wrong = np.flatnonzero(found.answers != found.best[:, 0])
        worst = wrong[found.chances[wrong].argsort(kind="stable")[:_CARDS]]
        text = "The wrong guesses that gave the true class the least probability."
        return [remark(text), _cards(subject, found, worst)] if len(worst) else []

    return _each(subject, part)
