"""The last lines of a run, and `--statistics`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchlint.engine.diagnostic import NOT_CHECKED, SEVERITIES, Diagnostic, Location
from torchlint.engine.outcome import Outcome, Seen
from torchlint.report.text import Palette, counted, printable, shown_path

_VERDICTS = ("confirmed", "refuted", "inconclusive")
_FEW = 5  # up to this many findings need no table


def summary(outcomes: Sequence[Outcome], paint: Palette, *, by_rule: bool = False) -> str:
    found = [each for outcome in outcomes for each in outcome.diagnostics]
    lines = [_headline(outcomes, found, paint)]
    if by_rule and len(found) > _FEW:
        lines += table(found, paint).splitlines()
    if verdicts := Counter(each.confirmation.verdict for each in found if each.confirmation):
        listed = (f"{verdicts[name]:,} {name}" for name in _VERDICTS if verdicts[name])
        lines.append(f"Running the code: {', '.join(listed)}.")
    if unchecked := {each.location.path for each in found if each.code in NOT_CHECKED}:
        lines.append(f"{counted(len(unchecked), 'file')} could not be checked in full.")
    lines += _seen(outcomes)
    if known := sum(outcome.known for outcome in outcomes):
        lines.append(f"The baseline hides {counted(known, 'known finding')}.")
    if any(outcome.changed for outcome in outcomes):
        lines.append(fixed(outcomes))
    lines += _fixable(found)
    if by_rule and found:
        first = min(found, key=lambda each: SEVERITIES.index(each.severity))
        lines.append(f"To read about a rule: torchlint --explain {first.code}")
    return "".join(f"{line}\n" for line in lines)


def _together(outcomes: Sequence[Outcome]) -> Seen:
    whole = Seen()
    for each in outcomes:
        whole.add(each.seen)
    return whole


def _seen(outcomes: Sequence[Outcome]) -> list[str]:
    whole, lines = _together(outcomes), []
    known, total = sum(whole.layer_calls.values()), len(whole.layer_calls)
    if total:
        why = "; --show-unknowns says why" if known < total and not whole.unknowns else ""
        share = f"{known:,} of {counted(total, 'layer call')} ({known * 100 // total}%)"
        lines.append(f"Input sizes were known at {share}{why}.")
    for name in whole.budgets:
        files = counted(sum(name in each.seen.budgets for each in outcomes), "file")
        lines.append(f"The budget for {name} ran out in {files}, so less is known there.")
    return lines


def unknowns(outcomes: Sequence[Outcome]) -> str:
    """`--show-unknowns`: what darkens the most comes first."""
    whole, lines = _together(outcomes), list[str]()
    dark: dict[tuple[Location, str, str], set[str]] = {}
    for each in whole.unknowns:
        still = {place for place in each.layer_calls if not whole.layer_calls.get(place)}
        if still or not each.layer_calls:  # else another run has shown them all
            dark.setdefault((each.location, each.cause, each.remedy), set()).update(still)
    for (at, cause, remedy), calls in sorted(dark.items(), key=lambda e: (bool(e[1]), -len(e[1]))):
        place = f"{shown_path(at.path)}:{f'cell {at.cell}:' if at.cell else ''}{at.line}"
        effect = f" ({counted(len(calls), 'layer call')})" if calls else ""
        lines += (f"{place}: {cause}{effect}", f"    help: {remedy}")
    return "".join(f"{printable(line)}\n" for line in lines)


def fixed(outcomes: Sequence[Outcome]) -> str:
    counts = [len(outcome.changed) for outcome in outcomes if outcome.changed]
    return f"Fixed {counted(sum(counts), 'finding')} in {counted(len(counts), 'file')}."


def _headline(outcomes: Sequence[Outcome], found: list[Diagnostic], paint: Palette) -> str:
    skipped = {each.path for outcome in outcomes for each in outcome.notices if each.is_skip}
    files = counted(sum(str(outcome.path) not in skipped for outcome in outcomes), "file")
    names = ", ".join(printable(shown_path(path)) for path in sorted(skipped)[:_FEW])
    more = f" and {len(skipped) - _FEW:,} more" if len(skipped) > _FEW else ""
    skips = f" Skipped {names}{more}." if skipped else ""
    if not (found or skipped):
        return f"No findings in {files}."
    counts = Counter(each.severity for each in found)
    errors, warnings = (
        paint(name, counted(counts[name], name)) if counts[name] else f"no {name}s"
        for name in SEVERITIES[:2]
    )
    advice = f", with {counted(counts['advice'], 'piece')} of advice" if counts["advice"] else ""
    return f"Checked {files}: {errors} and {warnings}{advice}.{skips}"


def _fixable(found: list[Diagnostic]) -> list[str]:
    counts = Counter(each.fix.safe for each in found if each.fix)
    safe, unsafe = counts[True], counts[False]
    if safe:
        more = f", and {unsafe:,} more with --unsafe-fixes" if unsafe else ""
        return [f"{safe:,} can be fixed with --fix{more}."]
    return [f"{unsafe:,} can be fixed with --fix --unsafe-fixes."] if unsafe else []


def statistics(diagnostics: Sequence[Diagnostic]) -> list[dict[str, Any]]:
    """A row for each rule: errors first, then warnings, then advice, each by its count."""
    rows: dict[str, dict[str, Any]] = {}
    for each in diagnostics:
        blank = {"code": each.code, "name": each.name, "severity": each.severity}
        row = rows.setdefault(each.code, blank | {"count": 0, "fixable": 0})
        row["count"] += 1
        row["fixable"] += each.fix is not None
    return sorted(
        rows.values(),
        key=lambda row: (SEVERITIES.index(row["severity"]), -row["count"], row["code"]),
    )


def table(diagnostics: Sequence[Diagnostic], paint: Palette) -> str:
    return "".join(
        f"{row['count']:>6}  {row['code']}  {paint(row['severity'], row['severity'].ljust(7))}  "
        + row["name"]
        + (f" ({row['fixable']} fixable)\n" if row["fixable"] else "\n")
        for row in statistics(diagnostics)
    )
