"""Searches candidate scores for a less discriminatory rule, and logs the search with its folder."""

from collections.abc import Iterator

from fairops.core.alternatives.frontier import find_frontier
from fairops.core.alternatives.recommendation import Recommender
from fairops.core.audit.sample import Sample
from fairops.core.counts import FAVORABLE, UNFAVORABLE
from fairops.jobs.alternatives.counting import SearchCounts, count_search
from fairops.jobs.alternatives.editions import Search, build_full_edition, build_public_edition, list_tried
from fairops.jobs.alternatives.folder import write_edition
from fairops.jobs.alternatives.in_use import RuleInUse, find_rule_in_use
from fairops.jobs.alternatives.request import SearchRequest
from fairops.jobs.audit.folder import build_manifest
from fairops.jobs.context import Context, identify_user
from fairops.report import words
from fairops.results.alternatives import AlternativesResult, Verdict
from fairops.sqltext import COIN_BITS
from fairops.store.entries import Searched, Stored, Tried
from fairops.store.files import RESTRICTED, make_timestamped_name
from fairops.warehouse.engines.transcript import Transcript
from fairops.wording import format_count, list_briefly


def search_alternatives(context: Context, request: SearchRequest) -> AlternativesResult:
    """Compare the candidates with the rule in use, write the folders, log the search, and return the full figures."""
    transcript = Transcript(context.engine, context.config.timezone)
    context = context.with_engine(transcript)
    search = run_search(context, transcript, request)
    full = build_full_edition(search)
    public = build_public_edition(search, full)

    context.progress("Writing the report")
    manifest = build_manifest(context, search.counts.subject, transcript)
    script = f"CREATE MACRO coin_bits(text) AS {COIN_BITS.format('text')};\n\n{transcript.to_script()}"
    context.confirm_sources_unchanged()
    folder = f"alternatives/{make_timestamped_name()}"
    # Even where the two results agree, only the full edition has the counts of every cut-off.
    write_edition(context, f"{RESTRICTED}/{folder}", search, full, manifest, script)
    files = write_edition(context, folder, search, public, manifest, script)
    context.store.log.add(_build_entry(search, files))
    locate = context.store.files.locate
    return {
        **full.result,
        "folder": locate(folder),
        "report": locate(files["report.html"].key),
        "restricted_folder": locate(f"{RESTRICTED}/{folder}"),
    }


def run_search(context: Context, transcript: Transcript, request: SearchRequest) -> Search:
    """Count and judge the candidates, without writing anything."""
    in_use = find_rule_in_use(context, request)
    counts = count_search(context, transcript, request, in_use)
    context.progress("Comparing")
    return _judge(context, request, in_use, counts)


def _judge(context: Context, request: SearchRequest, in_use: RuleInUse, counts: SearchCounts) -> Search:
    """Find the frontier, choose a candidate on one half of the people, and test it on the other."""
    costs = context.config.fit
    notes = [*counts.subject.notes, *_compose_notes(context, in_use, counts)]
    by_label = counts.baseline.people.sum(axis=(0, 2, 3))
    can_compare = any(len(table.compared) > 1 for table in counts.groups.tables)
    # Without a loss to hold it to, a random number would be the least discriminatory score.
    if not (by_label[FAVORABLE] and by_label[UNFAVORABLE] and can_compare):
        return Search(context.config, request, in_use, counts, {}, None, [], "not_measurable", notes)
    frontier = find_frontier([rule for score in counts.scores for rule in score.rules], counts.groups, costs)
    recommender = Recommender(counts.groups, costs, request.max_loss_increase)
    choice = recommender.choose([score.matched for score in counts.scores])
    failed = recommender.list_failed_conditions(choice) if choice else []
    verdict: Verdict = "recommended" if choice and not failed else "none_found"
    obstacles = {} if choice else {score.matched: recommender.list_obstacles(score.matched) for score in counts.scores}
    return Search(context.config, request, in_use, counts, frontier, choice, failed, verdict, notes, obstacles)


def _compose_notes(context: Context, in_use: RuleInUse, counts: SearchCounts) -> Iterator[str]:
    """Yield what a reader must know about the figures: who is left out, and how each candidate was read."""
    config, groups = context.config, counts.groups
    if counts.learned:
        yield from counts.learned.compose_notes()
    if groups.unmeasurable:
        names = list_briefly(words.format_name(groups.names[group]) for group in sorted(groups.unmeasurable))
        yield f"The rates of {names} cannot be measured, since the probabilities tell too little of who is in them."
    if counts.undecided:
        yield f"Left out: {format_count(counts.undecided, 'row')} that the rule in use gives no decision."
    if not set(in_use.probabilities) <= {0, 1}:
        yield "The rule in use decides some people by coin. Each counts by their probability of acceptance."
    for score in counts.scores:
        if score.matched.higher_is_better != config.scores.higher_is_better:
            better = "higher" if score.matched.higher_is_better else "lower"
            yield f"{score.name} ranks people the other way than scores.higher_is_better says, so {better} is better."
        if unscored := score.unscored.sum():
            yield f"{score.name} is missing for {words.format_people(unscored)} people, who keep the decision in use."
        if not score.matched.matches_rate:
            yield (
                f"{score.name} has too many ties to reach the selection rate in use. It is shown at the nearest rate, "
                "where its figures are not like for like, and cannot be recommended."
            )
    if others := [
        group
        for table in groups.tables
        for group in table.groups
        if group not in {*table.compared, *groups.unmeasurable}
    ]:
        names = list_briefly(words.format_name(groups.names[group]) for group in others)
        yield f"Too small to compare, or naming no group, so listed but not searched for: {names}."
    for table in counts.measured.breakdowns:
        if table.unknown and len(table.by) == 1:
            yield (
                f"People with no stated {words.format_columns(table.by)} count in the loss and the selection rate, "
                f"and in no group of that table: {words.format_people(table.unknown)}."
            )
    if Sample.total(counts.measured.samples).design_effect != 1:
        yield "Figures count every row with its weight. Intervals allow for weights and for people with several rows."
    if not (config.scores.person or config.scores.id):
        yield "Rows have no id, so each is taken as a person of its own. If people recur, set scores.person."
    if config.outcomes_take_time and not counts.subject.rows.dated:
        yield "Rows have no date, so all their outcomes are taken as final."
    if counts.labels == "usable" and (unlabelled := counts.baseline.people[:, -1].sum()):
        yield f"People with no final outcome count in selection rates only: {words.format_people(unlabelled)}."
    if earlier := sum(isinstance(entry, Searched) for entry in context.store.state.entries):
        yield (
            f"The log has {format_count(earlier, 'earlier search', 'earlier searches')}. Each search of the same "
            "people is another risk of a false recommendation."
        )


def _build_entry(search: Search, files: dict[str, Stored]) -> Searched:
    """Return the log's entry, which has what was tried and the verdict, and no figure on people."""
    request, choice = search.request, search.choice
    return Searched(
        by=identify_user(request.by),
        in_use=search.in_use.description,
        first=request.window.first,
        last=request.window.last,
        as_of=request.as_of,
        reference=search.counts.reference,
        max_loss_increase=request.max_loss_increase,
        tried=[Tried(**each) for each in list_tried(search.counts)],
        chosen=choice.rule.score if choice else None,
        threshold=choice.rule.threshold if choice else None,
        verdict=search.verdict,
        files=list(files.values()),
    )
