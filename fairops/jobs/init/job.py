"""Writes the configuration, and says in sentences what it assumes."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fairops.config.load import validate_settings
from fairops.config.secrets import is_written_secret, mask_passwords
from fairops.config.settings import ColumnValue, Config, Scores, Source
from fairops.errors import FairopsError, Refused
from fairops.jobs.check import check
from fairops.jobs.context import Progress, open_context
from fairops.jobs.init.directions import describe_values, infer_answers, infer_higher_is_better
from fairops.jobs.init.flags import Flags
from fairops.jobs.init.roles import Roles, find_roles
from fairops.results.setup import ConfigSection, InitResult
from fairops.warehouse.columns.answers import DECISIONS, OUTCOMES, Answers
from fairops.warehouse.columns.meaning import Columns
from fairops.warehouse.opening import build_request, open_columns

# Until there is a configuration, a remedy must name the flag that stands for a setting.
_SETTING = re.compile(r"\b(?:scores|outcomes)\.([a-z_]+)\b(?:\[\d+\])?")
_FLAGS = {key: f"--{key.replace('_', '-')}" for key in (*Source.model_fields, *Flags.__annotations__)} | {
    "source": "SOURCE",
    "groups": "--group",
    "unknown": "--pending",
    "options": "--option",
    "missing_values": "--missing-value",
}


def init(path: Path, flags: Flags, progress: Progress | None = None) -> InitResult:
    """Write a configuration for the table that `flags` name, and return it with its assumptions and any problems."""
    if path.exists():
        raise Refused("config_exists", f"{path} already exists.", "Edit it, or choose another file with --config.")
    folder = path.resolve().parent
    source_settings = _build_source_settings(flags.source, folder)
    draft = Config(
        name=folder.name or "fairops", scores=Scores.model_validate(source_settings | {"groups": ["-"], "score": "-"})
    )
    draft._folder = folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with open_context(draft, progress) as context:
            context.progress("Reading the table")
            wanted = _list_named_columns(flags)
            request = replace(build_request(draft, "scores"), wanted=wanted, every_column=True)
            columns = open_columns(context.engine, request, may_lack=wanted.values())
            roles = find_roles(columns, flags)
            scores, outcomes = _infer_settings(columns, roles, flags)
        sections = {"scores": source_settings | scores, "outcomes": outcomes}
        config = validate_settings(
            Config, {"name": draft.name} | {name: keys for name, keys in sections.items() if keys}
        )
    except FairopsError as error:
        error.message, error.remedy = (
            _replace_settings_with_flags(error.message),
            _replace_settings_with_flags(error.remedy),
        )
        if error.code == "no_header":
            error.remedy = error.remedy.replace("--columns", "--columns and commas between them, as in id,race,score")
        raise
    path.write_text(_format_toml(draft.name, sections), encoding="utf-8")
    return {
        "config": str(path),
        "settings": sections,
        "assumptions": list(_describe_assumptions(config)),
        "notes": list(_compose_notes(columns, roles, flags)),
        "problems": check(path, progress=progress)["problems"],
    }


def _list_named_columns(flags: Flags) -> dict[str, str]:
    """Return the columns that the user named, by the setting that each stands for."""
    named = {
        "scores.score": flags.score,
        "scores.prediction": flags.prediction,
        "scores.decision": flags.decision,
        "scores.id": flags.id,
        "scores.date": flags.date,
        "outcomes.label": flags.label,
    }
    named |= {f"scores.groups[{index}]": name for index, name in enumerate(flags.groups)}
    return {setting: name for setting, name in named.items() if name}


def _build_source_settings(source: Source, folder: Path) -> ConfigSection:
    """Return the settings that say how to read the source, with a relative path made relative to `folder`.

    Refuse a source that has a password written in it.
    """
    location = str(source.source)
    if mask_passwords(location) != location or any(is_written_secret(*option) for option in source.options.items()):
        message = "The source holds a password, which would be written to the configuration."
        raise Refused("bad_config", message, "Write it as ${NAME}, in single quotes, and set that variable.")
    is_a_name = (source.driver and "sqlite" not in source.driver) or (source.table and source.format == "iceberg")
    if not (is_a_name or "://" in location or "${" in location or Path(location).expanduser().is_absolute()):
        location = os.path.relpath(location, folder)
    return source.but(source=location).model_dump(exclude_defaults=True)


def _infer_settings(columns: Columns, roles: Roles, flags: Flags) -> tuple[ConfigSection, ConfigSection]:
    """Return the sections [scores] and [outcomes], from the flags and from the columns' values."""
    scores: ConfigSection = {role: name for role, name in asdict(roles).items() if name and role != "label"}
    outcomes: ConfigSection = {}
    is_good = None  # SQL for whether a row's result was good: its outcome if there is one, or else its decision

    given = replace(DECISIONS, yes=flags.accepted, no=flags.declined, neither=flags.undecided)
    # A prediction that is not a plain yes or no needs its values listed, as a decision does.
    in_words = roles.prediction and (flags.accepted or not _is_yes_or_no(columns, roles.prediction, given))
    decision_column = roles.decision
    if not decision_column and in_words:
        decision_column = roles.prediction
    if decision_column:
        answers = infer_answers(columns, decision_column, given, "--accepted")
        is_good = columns.read_answer(decision_column, answers)
        scores |= _build_value_settings(accepted=answers.yes, declined=answers.no, undecided=answers.neither)
    elif not given.are_default:
        raise Refused("bad_arguments", "--accepted lists values of a decision column.", "Name it with --decision.")

    if roles.label:
        outcomes, is_good = _infer_outcomes(columns, roles.label, flags)
    elif flags.favorable or flags.unfavorable or flags.pending or flags.observed_for:
        raise Refused(
            "bad_arguments", "Those flags describe an outcome, and no column of one was found.", "Pass --label."
        )

    score_column = roles.score or roles.prediction
    if not score_column:
        if flags.higher_is_better is not None:
            message = "That flag describes a score, and no column of one was found."
            raise Refused("bad_arguments", message, "Pass --score.")
    elif flags.higher_is_better is not None:
        scores["higher_is_better"] = flags.higher_is_better
    elif score_column == decision_column:
        scores["higher_is_better"] = True  # the accepted values count as 1
    else:
        if roles.score:
            score = columns.read_number(score_column, strict=False)
        else:
            score = columns.read_answer(score_column, DECISIONS)
        scores["higher_is_better"] = infer_higher_is_better(columns, score_column, score, is_good, roles.groups)
    return scores, outcomes


def _infer_outcomes(columns: Columns, label: str, flags: Flags) -> tuple[ConfigSection, str]:
    """Return the section [outcomes], and SQL for whether a row's outcome is favorable."""
    given = replace(OUTCOMES, yes=flags.favorable, no=flags.unfavorable, neither=flags.pending)
    answers = infer_answers(columns, label, given, "--favorable")
    is_good = columns.read_answer(label, answers)
    outcomes: ConfigSection = {"label": label}
    outcomes |= _build_value_settings(favorable=answers.yes, unfavorable=answers.no)
    if answers.neither:
        outcomes["unknown"] = [_convert_whole_number(value) for value in answers.neither]
    outcomes["observed_for"] = flags.observed_for or _infer_observed_for(columns, label, is_good)
    return outcomes, is_good


def _is_yes_or_no(columns: Columns, name: str, answers: Answers) -> bool:
    """Return whether a column can be read with these answers."""
    try:
        columns.read_answer(name, answers)
    except Refused:
        return False
    return True


def _build_value_settings(**lists: Sequence[ColumnValue]) -> ConfigSection:
    """Return a setting for each list that is not empty. A list of one is written as its value alone."""
    cells = {key: list(map(_convert_whole_number, values)) for key, values in lists.items() if values}
    return {key: values[0] if len(values) == 1 else values for key, values in cells.items()}


def _convert_whole_number(value: ColumnValue) -> ColumnValue:
    """Return text that spells a whole number as that number, and any other value as it is.

    A flag's 1 is text, and reads better in the file as a number.
    """
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|-?[1-9]\d{0,8}", value) else value


def _infer_observed_for(columns: Columns, label: str, is_good: str) -> str:
    """Return "everyone" if every row has an outcome. Otherwise refuse: only the user can say why some lack one."""
    if columns.count_where(f"({is_good}) IS NULL"):
        raise Refused(
            "bad_config",
            f"Some rows have no {label}, and the data cannot say why.",
            "Pass --observed-for accepted if only accepted people get an outcome, else --observed-for everyone.",
        )
    return "everyone"


def _describe_assumptions(config: Config) -> Iterator[str]:
    """Yield what each score, decision and outcome is taken to mean, in sentences that a user can check."""
    scores, outcomes = config.scores, config.outcomes
    if scores.score:
        better = "higher" if scores.higher_is_better else "lower"
        yield f"A {better} `{scores.score}` is better for the person: those with {better} values are accepted first."
    decisions = Answers.of_decisions(scores)
    if scores.prediction:
        yes = Answers.of_predictions(scores).yes or [1]
        means = "be accepted" if scores.higher_is_better else "be declined"
        yield f"{describe_values(scores.prediction, yes)} means that the person should {means}."
    if scores.decision:
        yield f"{describe_values(scores.decision, decisions.yes)} means that the person was accepted."
        if decisions.no:
            yield f"{describe_values(scores.decision, decisions.no)} means that the person was declined."
        if decisions.neither:
            yield f"{describe_values(scores.decision, decisions.neither)} is no decision, and counts in no rate."
    if outcomes:
        yield f"{describe_values(outcomes.label, Answers.of_outcomes(outcomes).yes)} is the good outcome."


def _compose_notes(columns: Columns, roles: Roles, flags: Flags) -> Iterator[str]:
    """Yield notes on what was guessed, and on columns that the user may want to add."""
    named = asdict(roles).items()
    if guessed := [f"{role} = {json.dumps(name)}" for role, name in named if name and not getattr(flags, role, None)]:
        yield f"Taken from the column names, so confirm them: {', '.join(guessed)}."
    if roles.label and not flags.observed_for:
        yield (
            'observed_for is "everyone" as every row has a label. '
            'If declined people are not in the table, set "accepted".'
        )
    if not roles.weight and columns.has("weight"):
        yield 'If a row stands for `weight` people, add weight = "weight" to [scores].'
    if not roles.decision and columns.has("decision"):
        yield "To audit the decisions in `decision`, write the file again with --decision decision."
    if not roles.label:
        yield "No column of outcomes was found. An audit needs none, but a fit needs [outcomes]."


def _replace_settings_with_flags(text: str) -> str:
    return _SETTING.sub(lambda found: _FLAGS.get(found[1], found[0]), text)


def _format_toml(name: str, sections: Mapping[str, ConfigSection]) -> str:
    """Return the text of the configuration file, with a [fit] section if there is a score and an outcome to fit on."""

    def as_toml(value: object) -> str:
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{as_toml(key)} = {as_toml(each)}" for key, each in value.items()) + " }"
        return json.dumps(value, ensure_ascii=False)

    lines = ["# docs/configuration.md lists every setting.", f"name = {as_toml(name)}", 'store = "store"']
    for section, keys in sections.items():
        if keys:
            lines += ["", f"[{section}]"]
            lines += [f"{key} = {as_toml(value)}" for key, value in keys.items()]
    if sections["outcomes"] and "higher_is_better" in sections["scores"]:
        lines += ["", "[fit]", 'criterion = "equalized_odds"', "false_positive_cost = 1.0", "false_negative_cost = 1.0"]
    return "\n".join(lines) + "\n"
