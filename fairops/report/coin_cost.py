"""How a comparison's losses with coins and without them are written, on pages and in the terminal."""

from fairops.report.terms import format_loss
from fairops.results.versions import Comparison, RulePerformance

_UNPROVED = "*"


def format_rule_loss(rule: RulePerformance, randomize: bool) -> str:
    """Return a rule's own loss, marked if it is not proved the least."""
    is_proved = randomize or "coins" not in rule or rule["coins"]["proved"]
    return f"{format_loss(rule['expected_loss'])}{'' if is_proved else _UNPROVED}"


def format_other_loss(rule: RulePerformance, randomize: bool) -> str:
    """Return the loss without coins of a rule that may use them, and the loss with coins of one that may not."""
    if "coins" not in rule:
        return "-"
    coins = rule["coins"]
    loss = coins["loss_without"] if randomize else coins["loss_with"]
    text = "no rule" if loss is None else format_loss(loss)
    if not randomize:
        return text
    return f"{text}{'' if coins['proved'] else _UNPROVED}{' (trivial)' if coins['trivial_without'] else ''}"


def explain_coin_marks(comparison: Comparison) -> list[str]:
    """Return a sentence for each kind of mark that the comparison's losses carry."""
    rules = [*comparison["criteria"], *comparison["frontier"]]
    costs = [rule["coins"] for rule in rules if "refused" not in rule and "coins" in rule]
    sentences = []
    if comparison["settings"]["randomize"] and any(cost["trivial_without"] for cost in costs):
        sentences.append(
            "A trivial rule accepts everyone or no one, or nearly so. Where the tolerance causes that, "
            "`fairops fit --no-randomize` names the tolerance that a useful rule needs."
        )
    if not all(cost["proved"] for cost in costs):
        sentences.append(
            f"{_UNPROVED} The search stopped at its limit. The least loss without coins lies between the loss with "
            "coins and this one."
        )
    return sentences
