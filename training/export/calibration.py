"""Fits the decision rule's temperature and thresholds, on photos that were not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riceleaf.models.card import Calibration
from riceleaf.models.decision.labels import NO_CLASS_LABELS, NOT_RICE, OTHER_PROBLEM
from riceleaf.models.decision.rule import DecisionRule, softmax
from riceleaf.models.scores import Scores
from riceleaf.training.evaluate.figures import Mask, is_healthy, is_sick
from riceleaf.training.evaluate.intervals import wilson
from riceleaf.training.recipes import Recipe

# Each set's part of the errors allowed. A threshold that just keeps the limit on the validation
# split would break it on similar photos half of the time. Other farms' photos are harder than most.
MARGINS = {"val": 0.8, "calibration": 1.0}
MOST_SICK_CALLED_HEALTHY = 0.02
MOST_GIVEN_A_CLASS = {OTHER_PROBLEM: 0.10, NOT_RICE: 0.01}
NOT_RICE_PRECISION = 0.95
CANDIDATES_HOLD_TRUTH = 0.9
CANDIDATE_THRESHOLDS = np.geomspace(0.3, 0.02, 40).tolist()
NEVER = 2.0  # Above any probability or certainty.
UNCALIBRATED = Calibration(temperature=1, diagnose_threshold=NEVER, not_rice_threshold=NEVER)


class Limit(NamedTuple):
    """Few enough of the `avoided` photos may be accepted."""

    avoided: Mask
    share: float
    of: Mask
    of_accepted: bool = False  # Whether the share is of only those that are accepted too.


def fit_rule(
    scores: Sequence[Scores],
    labels: Sequence[str],
    outputs: Sequence[str],
    sets: Sequence[str] | None = None,
    most_wrong: float = Recipe.most_wrong,
) -> DecisionRule:
    """`sets` has each photo's key of MARGINS. A large easy set must not hide a hard one."""
    classes = [label for label in outputs if label not in NO_CLASS_LABELS]
    logits = np.array([each.logits for each in scores], np.float64)
    targets = np.array([outputs.index(label) for label in labels])
    names, has_class = np.array(labels), targets < len(classes)
    of_set = np.array(sets or ["val"] * len(labels))
    members = {name: of_set == name for name in np.unique(of_set).tolist()}
    temperature = fit_temperature(logits[has_class, : len(classes)], targets[has_class])

    not_rice_threshold = 0.5
    if NOT_RICE in labels:
        chances = softmax(logits / temperature)[:, outputs.index(NOT_RICE)]
        limit = Limit(names != NOT_RICE, 1 - NOT_RICE_PRECISION, names != "", of_accepted=True)
        not_rice_threshold = max(not_rice_threshold, lowest_threshold(chances, [limit]))

    rule = DecisionRule(classes, outputs[len(classes) :], UNCALIBRATED)
    rule = adjusted(rule, temperature=temperature, not_rice_threshold=not_rice_threshold)
    decisions = [rule.decide(each) for each in scores]
    guesses = np.array([decision.likeliest for decision in decisions])
    sick = is_sick(names)
    limits = [
        *(
            Limit(each & (guesses != names), most_wrong * MARGINS[name], each, of_accepted=True)
            for name, each in members.items()
        ),
        *(
            Limit(each & sick & is_healthy(guesses), MOST_SICK_CALLED_HEALTHY, each & sick)
            for each in members.values()
        ),
        *(Limit(names == name, most, names == name) for name, most in MOST_GIVEN_A_CLASS.items()),
    ]
    certainties = np.array([decision.certainty for decision in decisions])
    rule = adjusted(rule, diagnose_threshold=lowest_threshold(certainties, limits))
    return _with_fewest_candidates(
        rule, scores, names, [each & has_class for each in members.values()]
    )


def adjusted(rule: DecisionRule, **values: float) -> DecisionRule:
    return replace(rule, calibration=rule.calibration.model_copy(update=values))


def _with_fewest_candidates(
    rule: DecisionRule, scores: Sequence[Scores], labels: NDArray[np.str_], sets: list[Mask]
) -> DecisionRule:
    """The highest threshold at which each set shows, beyond its noise, that they hold the truth."""
    decisions = [rule.decide(each) for each in scores]
    for threshold in CANDIDATE_THRESHOLDS:
        rule = adjusted(rule, candidate_threshold=threshold)
        pairs = zip(labels, decisions, strict=True)
        held = np.array([label in rule.candidates(d.chances, d.reason) for label, d in pairs])
        shown = [wilson(held[each].mean(), int(each.sum())).low for each in sets if each.any()]
        if min(shown) >= CANDIDATES_HOLD_TRUTH:
            break
    return rule


def fit_temperature(logits: NDArray[np.float64], targets: NDArray[np.int64]) -> float:
    """Minimises log loss. Platt's soft targets keep a small, perfect split from giving zero."""
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    soft = np.full(logits.shape, doubt / (classes - 1))
    soft[np.arange(count), targets] = 1 - doubt
    tried = np.geomspace(0.2, 10, 400)
    losses = [-(soft * np.log(softmax(logits / t).clip(1e-300))).sum() for t in tried]
    return float(tried[np.argmin(losses)])


def lowest_threshold(values: NDArray[np.float64], limits: Sequence[Limit]) -> float:
    """The lowest positive value at which the accepted photos keep every limit."""
    order = np.argsort(-values)
    ranked = values[order]
    allowed = (ranked > 0) & (ranked > np.append(ranked[1:], -np.inf))  # Ties pass together.
    for limit in limits:
        total = np.cumsum(limit.of[order]) if limit.of_accepted else limit.of.sum()
        allowed &= np.cumsum(limit.avoided[order]) <= limit.share * total
    return float(ranked[allowed].min()) if allowed.any() else NEVER
