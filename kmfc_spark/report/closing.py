"""The closing lines of `kmfc evaluate`."""

from collections.abc import Sequence

from kmfc_spark.report import evidence, words
from kmfc_spark.report.metrics import Metrics
from kmfc_spark.report.words import percent


def closing_lines(metrics: Metrics, paths: Sequence[str]) -> str:
    warnings = [f"  {line}" for line in evidence.warnings(metrics)]
    opening = ["Read these warnings before you publish:", *warnings] if warnings else ["No attack raised a warning."]
    sections = [opening, _risks(metrics), _answers(metrics), ["Files (private)", *(f"  {path}" for path in paths)]]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _risks(metrics: Metrics) -> list[str]:
    lines = [
        f"  {row.risk.question:<36}"
        + "".join(
            f"{percent(share):>9}" for share in (row.attack["source"], row.attack["release"], row.attack["control"])
        )
        + "  warning" * row.alarming
        for row in evidence.risk_rows(metrics)
    ]
    header = f"{'How often the best attack succeeds':<38}{'input':>9}{'release':>9}{'control':>9}"
    return lines and [header, *lines, "  The control is what the attack gets right without the person's own data."]


def _answers(metrics: Metrics) -> list[str]:
    rows = [row for row in evidence.answer_rows(metrics) if row.verdict]
    holding = sum(row.verdict == "holds" for row in rows)
    lines = [f"Of {len(rows)} answers that analysts may seek, the release gets {holding} right."]
    for verdict in ("roughly", "misleads"):
        for row in (row for row in rows if row.verdict == verdict):
            figures = f"{row.source} in the input, {row.release} in the release" if row.source else row.release
            lines.append(f"  {words.VERDICTS[verdict]:<15}{row.question}: {figures}")
    return lines if rows else []
