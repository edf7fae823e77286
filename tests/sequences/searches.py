"""Greedy, sampled and beam search for one example, written from their definitions.

`scores(tokens)` gives the log-probability of each next token, which is -inf for one that is never
written. A search returns its tokens and the sum of their log-probabilities.
"""

import numpy as np

from netc_runtime.data.text import END


def _one_by_one(scores, prompt, max_length, choose):
    tokens, total = [], 0.0
    while len(tokens) < max_length and END not in tokens:
        found, place = scores(tuple(tokens)), len(tokens)
        tokens.append(prompt[place] if place < len(prompt) else choose(found, place))
        total += found[tokens[-1]]
    return tokens, total


def greedy(scores, prompt, max_length):
    return _one_by_one(scores, prompt, max_length, lambda found, _: found.argmax())


def sampled(scores, prompt, max_length, noise, temperature, top_k):
    def choose(found, place):
        if top_k:
            found = np.where(found < np.sort(found)[-top_k], -np.inf, found)
        odds = np.exp((found - found.max()) / temperature)
        return np.searchsorted(np.cumsum(odds / odds.sum()), noise[place], "right")

    return _one_by_one(scores, prompt, max_length, choose)


def beam_search(scores, prompt, max_length, beam, length_penalty):
    """A hypothesis that has ended keeps its place in the beam until others outrank it."""
    kept = [([], 0.0)]
    for place in range(max_length):
        candidates = []
        for tokens, total in kept:
            if END in tokens:
                candidates.append((tokens, total))
                continue
            found = scores(tuple(tokens))
            allowed = prompt[place : place + 1] or np.flatnonzero(np.isfinite(found))
            candidates += [([*tokens, token], total + found[token]) for token in allowed]
        candidates.sort(key=lambda c: -c[1] / ((5 + len(c[0])) / 6) ** length_penalty)
        kept = candidates[:beam]
    return kept[0]
