"""JSON Schemas of fairops.toml and of the commands' results, generated from their types by `make schemas`."""

import json

from pydantic import TypeAdapter

from fairops.config.settings import Config
from fairops.results.alternatives import AlternativesResult
from fairops.results.audit import AuditResult
from fairops.results.common import Failure
from fairops.results.delivery import DeliverResult, MetricsResult
from fairops.results.monitoring import MonitorResult, StatusResult
from fairops.results.nights import ApplyResult, EraseResult, ExplainResult, PurgeResult, VerifyResult, WithdrawResult
from fairops.results.overrides import OverrideResult
from fairops.results.setup import CheckResult, DemoResult, InitResult, RenameResult
from fairops.results.versions import (
    CompareResult,
    DiffResult,
    ExportResult,
    FitResult,
    PromoteResult,
    RejectResult,
    ReportResult,
    RollbackResult,
    ShowResult,
    VersionsResult,
)

RESULT_TYPES: dict[str, type] = {
    "alternatives": AlternativesResult,
    "apply": ApplyResult,
    "audit": AuditResult,
    "check": CheckResult,
    "compare": CompareResult,
    "deliver": DeliverResult,
    "demo": DemoResult,
    "diff": DiffResult,
    "erase": EraseResult,
    "explain": ExplainResult,
    "export": ExportResult,
    "fit": FitResult,
    "init": InitResult,
    "metrics": MetricsResult,
    "monitor": MonitorResult,
    "override": OverrideResult,
    "promote": PromoteResult,
    "purge": PurgeResult,
    "reject": RejectResult,
    "rename": RenameResult,
    "report": ReportResult,
    "rollback": RollbackResult,
    "show": ShowResult,
    "status": StatusResult,
    "verify": VerifyResult,
    "versions": VersionsResult,
    "withdraw": WithdrawResult,
}
_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def generate_schemas() -> dict[str, str]:
    """Return the text of each schema, by the name of its file."""
    config = {"$schema": _DRAFT, **Config.model_json_schema(), "title": "fairops.toml"}
    by_command, definitions = TypeAdapter.json_schemas(
        [(name, "serialization", TypeAdapter(result)) for name, result in (RESULT_TYPES | {"error": Failure}).items()]
    )
    results = {
        "$schema": _DRAFT,
        "title": "What a fairops command prints with --json",
        "description": "For one command, use the definition with its name, such as #/$defs/apply.",
        "anyOf": list(by_command.values()),
        "$defs": {name: reference for (name, _), reference in by_command.items()} | definitions["$defs"],
    }
    return {"config.json": json.dumps(config, indent=1) + "\n", "results.json": json.dumps(results, indent=1) + "\n"}
