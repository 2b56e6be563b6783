"""A sheet's rows as tasks for Label Studio, with the labelling configuration that shows them."""

from __future__ import annotations

import json
import re
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from partialcp._expert_files import CONFIGURATION, TASKS
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.vectors import as_text
from partialcp._jobs.job import SKIPPED
from partialcp._jobs.sheet_labels import SheetLabels
from partialcp.io._sheet import cell_texts

_ADDRESS = r"(https?://|s3://|gs://|azure-blob://|/data/).*\.({})(\?.*)?"
#: The tag that shows a column, if each of its cells is such an address.
_MEDIA = {
    "Image": re.compile(_ADDRESS.format("jpe?g|png|gif|webp|bmp|svg"), re.IGNORECASE),
    "Audio": re.compile(_ADDRESS.format("wav|mp3|flac|ogg|m4a"), re.IGNORECASE),
}
_VARIABLE = re.compile(r"[A-Za-z]\w*", re.ASCII)


def files(shown: dict[str, Any], tickets: pa.Array, classes: Classes) -> dict[str, bytes]:
    """Returns the tasks and the configuration, by their files' names."""
    data = {name: _texts(cells) for name, cells in shown.items()}
    view = ElementTree.Element("View")
    for number, (name, texts) in enumerate(list(data.items()), 1):
        # A configuration can refer only to plain names.
        variable = name if _VARIABLE.fullmatch(name) else f"shown_column_{number}"
        data[variable] = texts
        media = (tag for tag, address in _MEDIA.items() if all(map(address.fullmatch, texts)))
        ElementTree.SubElement(view, "Header", value=_literal(name), size="6")
        ElementTree.SubElement(
            view, next(media, "Text"), name=f"shown{number}", value=f"${variable}"
        )

    choices = ElementTree.SubElement(view, "Choices", name="label", toName="shown1")
    choices.attrib |= {"choice": "single-radio", "required": "true", "showInline": "true"}
    labels = SheetLabels(classes)
    for column, text in enumerate(map(as_text, classes.labels)):
        choice = ElementTree.SubElement(choices, "Choice", value=_literal(text))
        # The export holds the alias. Its quote keeps a label from passing for a list or a number.
        if "$" in text or labels.cell(column).startswith(("[", "{")):
            choice.set("alias", f"'{text}")
    if classes.find(labels.cell(SKIPPED)) is None:
        ElementTree.SubElement(choices, "Choice", value=labels.cell(SKIPPED))
    ElementTree.indent(view)

    data["ticket"] = tickets.to_pylist()
    tasks = [{"data": task} for task in pa.table(data).to_pylist()]
    return {
        TASKS: json.dumps(tasks, ensure_ascii=False).encode(),
        CONFIGURATION: ElementTree.tostring(view, "utf-8") + b"\n",
    }


def _literal(text: str) -> str:
    """Keeps Label Studio from reading a dollar sign as the start of a variable."""
    return text.replace("$", "$\N{ZERO WIDTH SPACE}")


def _texts(cells: pa.Array | LabelSets) -> list[str]:
    if isinstance(cells, LabelSets):
        return [", ".join(map(as_text, labels)) for labels in cells.to_lists()]
    return cell_texts(cells)
