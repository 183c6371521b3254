"""What was read, so that a user can see a misreading."""

from gequiv.report.wording import clip, count
from gequiv.store.manifest import DataRecord, FileRecord, SkippedLines

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}


def what_was_read(data: DataRecord, most: int) -> dict[str, str]:
    """A line for each heading, with at most `most` names in any list."""

    def names(values: list[str]) -> str:
        more = f", ... ({len(values):,} in all)" * (len(values) > most)
        return ", ".join(clip(value, 40) for value in values[:most]) + more

    coded = [*data.coding.get("inputs", ()), *data.coding.get("targets", ())]
    kinds = [f"{c['name']} ({names(c['categories'])})" for c in coded if c.get("categories")]
    slopes = [clip(name, 40) for name in data.coding.get("gradients", ())]
    shown = kinds[: most // 4]
    more = [f"{len(kinds) - len(shown):,} more columns"] * (len(kinds) > len(shown))
    lines = {f"Read for {file.role}": _file(file) for file in data.files} | {
        "Atoms": names(data.elements),
        "Inputs": "the distances between them" if data.elements else names(data.inputs),
        "Targets": names(data.targets),
        "Derivatives": " to ".join(dict.fromkeys(slopes[:1] + slopes[-1:])),
        "Ignored": names(data.coding.get("ignored", [])),
        "Categories": "; ".join(shown + more),
    }
    return {heading: clip(text, 100 * most) for heading, text in lines.items() if text}


def _file(file: FileRecord) -> str:
    parts = [f"{file.name}, {count(file.rows, 'row')}"]
    if file.used < file.rows:
        parts[0] += f", of which {file.used:,} are used"
    if file.separator:
        parts.append(f"separated by {_SEPARATORS.get(file.separator, repr(file.separator))}")
    if file.decimal == ",":
        parts.append("decimal commas")
    parts += [f"skipped {_lines(kind, lines)}" for kind, lines in file.skipped.items()]
    return "; ".join(parts)


def _lines(kind: str, lines: SkippedLines) -> str:
    first = ", ".join(map(str, lines.first[:3])) + ", ..." * (lines.count > 3)
    return f"{count(lines.count, f'{kind} line')} ({first})"
