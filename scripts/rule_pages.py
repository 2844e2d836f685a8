"""Write docs/rules/ from the rules' docstrings: python scripts/rule_pages.py"""

from pathlib import Path

from torchlint.engine.catalog import catalog
from torchlint.report.manual import explain
from torchlint.report.text import Palette

FOLDER = Path(__file__).parent.parent / "docs" / "rules"
FAMILIES = {
    "TL0": "The tool",
    "TL1": "API and versions",
    "TL2": "Autograd",
    "TL3": "The training loop",
    "TL4": "Modules and losses",
    "TL5": "Devices, dtypes and shapes",
    "TL6": "Data and checkpoints",
    "TL7": "Distributed jobs, compiling and precision",
    "TL8": "Settings and frameworks",
    "TL9": "Speed and style",
}
INTRODUCTION = """# Rules

An `error` raises when it is reached. A `warning` runs, with a wrong or wasteful result. `advice`
marks a legacy form or a slow one. Turn on an opt-in rule with `--extend-select CODE`.
`torchlint --explain CODE` prints a rule's page. These pages are generated from the rules.
"""


def pages() -> dict[str, str]:
    """The text of each file, by its name."""
    index = [INTRODUCTION]
    for prefix, title in FAMILIES.items():
        index += [f"## {prefix}xx: {title}\n", "| Code | Severity | Finds |\n|---|---|---|"]
        for code, rule in catalog().items():
            if code.startswith(prefix):
                severity = rule.severity.value + ", opt-in" * rule.opt_in
                summary = rule.doc.partition("\n")[0].replace("|", "\\|")
                index.append(f"| [{code}]({code}.md) | {severity} | {summary} |")
        index.append("")
    each = {f"{code}.md": explain(code, Palette(False)) for code in catalog()}
    return {"README.md": "\n".join(index), **each}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
