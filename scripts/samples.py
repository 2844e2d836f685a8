"""Print the tables of docs/figures.md that come from fixtures/samples/findings.tsv."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

FINDINGS = Path(__file__).parent.parent / "fixtures/samples/findings.tsv"
COMMONEST = "TL141"  # it needs no model, and is never wrong
LABELS = ("true", "harmless", "wrong")


def print_table(title: str, groups: dict[str, Counter[str]]) -> None:
    print(f"| {title} | Findings | True | Harmless | Wrong |\n|---|---|---|---|---|")
    for name, counts in groups.items():
        cells = (f"{counts[each]} ({counts[each] / counts.total():.0%})" for each in LABELS)
        print(f"| {name} | {counts.total()} | {' | '.join(cells)} |")
    print()


def by_tens(draws: dict[int, Counter[str]]) -> dict[str, Counter[str]]:
    blocks = (sorted(draws)[start : start + 10] for start in range(0, len(draws), 10))
    return {f"{each[0]} to {each[-1]}": sum(map(draws.get, each), Counter()) for each in blocks}


def main() -> None:
    draws, assumptions = defaultdict(Counter), defaultdict(Counter)
    others = Counter()
    with FINDINGS.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            draws[int(row["draw"])][row["label"]] += 1
            others[row["label"]] += row["code"] != COMMONEST
            for name in set(row["assumptions"].split()):
                assumptions[f"`{name}`"][row["label"]] += 1
    pooled = {"Pooled": sum(draws.values(), Counter()), f"Pooled, without {COMMONEST}": others}
    print_table("Draws", pooled | by_tens(draws) | {f"The last, {max(draws)}": draws[max(draws)]})
    print_table("Assumption", dict(sorted(assumptions.items())))


if __name__ == "__main__":
    main()
