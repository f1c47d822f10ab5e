"""Works out which rule is in use, and writes it as SQL."""

from dataclasses import dataclass

from fairops.errors import Refused
from fairops.jobs.alternatives.request import SearchRequest
from fairops.jobs.context import Context
from fairops.results.alternatives import InUseKind
from fairops.sqltext import literal
from fairops.store.version import Version


@dataclass(frozen=True)
class RuleInUse:
    """The rule that candidates are compared with."""

    kind: InUseKind
    description: str
    step: str  # SQL for a row's index into `probabilities`; NULL where the rule gives no decision
    probabilities: tuple[float, ...] = (0.0, 1.0)  # of acceptance
    threshold: float | None = None  # on scores.score, if the rule is one plain cut-off
    version: Version | None = None


def find_rule_in_use(context: Context, request: SearchRequest) -> RuleInUse:
    """Return the cut-off that was given, or else the source's decisions, or else the group-blind version in force."""
    scores = context.config.scores
    if request.threshold is not None:
        if not (scores.score or scores.prediction):
            remedy = "Set scores.score to the score in use, or leave the flag out."
            raise Refused("bad_config", "--threshold needs a score.", remedy)
        side = "more" if scores.higher_is_better else "less"
        description = (
            f"a cut-off that accepts {scores.score or scores.prediction} of {request.threshold:.15g} or {side}"
        )
        step = _build_step_sql([request.threshold], scores.higher_is_better)
        return RuleInUse("threshold", description, step, threshold=request.threshold)
    if scores.decision:
        return RuleInUse("column", f"the decisions in {scores.decision}", "decision")
    if scores.prediction:
        step = _build_step_sql([1.0 if scores.higher_is_better else 0.0], scores.higher_is_better)
        return RuleInUse("prediction", f"the predictions in {scores.prediction}", step)
    return _read_version_in_force(context, request)


def _read_version_in_force(context: Context, request: SearchRequest) -> RuleInUse:
    """Return the rule of the version in force, and refuse if there is none or it depends on the group."""
    remedy = "Give the cut-off in use with --threshold T, or set scores.decision to the column of decisions."
    promoted = context.store.state.find_in_force(request.as_of or context.config.today())
    if promoted is None:
        message = "There is no rule in use to compare with: scores.decision is not set, and no version is in force."
        raise Refused("no_rule_in_use", message, remedy)
    version = context.store.load_own_version(promoted.version)
    if not version.predictor.group_blind:
        message = f"Version {version.version}, which is in force, has a rule for each group and not one for everyone."
        raise Refused("no_rule_in_use", message, remedy)
    version.refuse_other_meaning(context.config)
    rule = version.predictor.get_rule(None)
    thresholds = [step.threshold for step in rule.steps]
    probabilities = (rule.otherwise, *(step.probability for step in rule.steps))
    return RuleInUse(
        "version",
        f"version {version.version}",
        _build_step_sql(thresholds, version.predictor.higher_is_better),
        probabilities,
        thresholds[0] if probabilities == (0, 1) else None,
        version,
    )


def _build_step_sql(thresholds: list[float], higher_is_better: bool) -> str:
    """Return SQL for the number, from 1, of the first threshold that the score reaches, or 0 if it reaches none."""
    reaches = ">=" if higher_is_better else "<="
    cases = [f"WHEN score {reaches} {literal(each)} THEN {step}" for step, each in enumerate(thresholds, start=1)]
    return f"CASE {' '.join(cases)} WHEN score IS NOT NULL THEN 0 END"
