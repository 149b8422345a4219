"""Reads the labelled files of `train` and `evaluate`."""

import argparse
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.acquisition.files.diagnostics import quote_cell
from monitor.cli.file_options import add_file_options, read_file
from monitor.cli.options import print_warning
from monitor.domain.arrays import Floats
from monitor.domain.quantities import QUANTITY_TABLE, TRENDED_GASES
from monitor.errors import UserError
from monitor.inference.models.model import CLASSES
from monitor.normalization.features import GasCount, has_required_gases
from monitor.normalization.quality import assess_quality, mask_unusable_values
from monitor.training.labels import parse_label
from monitor.training.samples import LabelledSamples

type Label = tuple[str, ...]  # classes, any one of which is correct; empty for a row that is to be skipped

_MAX_SAMPLE_COUNT = 50_000  # per file; the public data sets have about 4,000 samples in total


class LabelledFile(NamedTuple):
    """The usable rows of one file."""

    path: Path
    ppm: Floats
    labels: list[Label]
    sources: list[str]  # "" where a row names none

    def build_metadata(self) -> dict[str, object]:
        """Return the file's name, checksum and label counts, for a model file. The directory is left out."""
        checksum = {"sha256": sha256(self.path.read_bytes()).hexdigest()} if self.path.is_file() else {}
        label_counts = dict(sorted(Counter("/".join(label) for label in self.labels).items()))
        return {"name": self.path.name, **checksum, "samples": len(self.labels), "labels": label_counts}


def add_labelled_file_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the input files, --label, --where and the file format options to `parser`."""
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="samples with gases, a label and optionally a source"
    )
    parser.add_argument(
        "--label",
        type=_parse_assignment,
        action="append",
        default=[],
        metavar="TEXT=TYPE",
        help="map a label to fault types, such as 1=PD or hot=T2/T3; TEXT= skips its rows",
    )
    parser.add_argument(
        "--where", type=_parse_assignment, metavar="COLUMN=VALUE", help="use only the rows of FILE with this value"
    )
    add_file_options(parser)


def read_labelled_file(
    path: Path, args: argparse.Namespace, gas_count: GasCount, row_filter: tuple[str, str] | None
) -> LabelledFile:
    """Read the rows of `path` that have a label and the first `gas_count` gases, and warn about the others.

    `row_filter` is a column name and the value that it must have, compared without case.
    """
    labels_by_text = {text.casefold(): _parse_label_option(text, fault_types) for text, fault_types in args.label}
    labels_by_text[""] = ()
    filter_column, filter_value = row_filter or ("label", None)
    ppm_chunks: list[Floats] = []
    labels: list[Label] = []
    sources: list[str] = []
    unlabelled_count = incomplete_count = 0
    for chunk in read_file(path, args, text_roles=list({"label", "source", filter_column})):
        if "label" not in chunk.texts:
            raise UserError(f"{path}: no label column was found. Name it with --column label=HEADER")
        if filter_column not in chunk.texts:
            raise UserError(f"{path}: --where names the column {quote_cell(filter_column)}, which does not exist")
        ppm = mask_unusable_values(chunk.values, assess_quality(chunk.values, chunk.quality))
        is_complete, usable_indices = has_required_gases(ppm, gas_count).tolist(), []
        for row_index, text in enumerate(chunk.texts["label"]):
            if filter_value is not None and chunk.texts[filter_column][row_index].casefold() != filter_value.casefold():
                continue
            if text.casefold() not in labels_by_text:
                labels_by_text[text.casefold()] = _parse_label_cell(text, f"{path}, row {chunk.row_numbers[row_index]}")
            if not (label := labels_by_text[text.casefold()]):
                unlabelled_count += 1
            elif not is_complete[row_index]:
                incomplete_count += 1
            else:
                usable_indices.append(row_index)
                labels.append(label)
                sources.append(chunk.texts["source"][row_index].casefold() if "source" in chunk.texts else "")
        ppm_chunks.append(ppm[usable_indices])
        if len(labels) > _MAX_SAMPLE_COUNT:
            raise UserError(f"{path}: more than {_MAX_SAMPLE_COUNT:,} labelled samples. Use a subset")

    required_gases = ", ".join(QUANTITY_TABLE[gas].short_label for gas in TRENDED_GASES[:gas_count])
    if unlabelled_count:
        print_warning(f"{path}: rows skipped because they have no label: {unlabelled_count}")
    if incomplete_count:
        print_warning(
            f"{path}: rows skipped because they have no gas or lack one of {required_gases}: {incomplete_count}"
        )
    if not labels:
        filter_text = f" with {filter_column}={filter_value}" if row_filter else ""
        raise UserError(f"{path}: no row{filter_text} has a label and all of {required_gases}")
    return LabelledFile(path, np.concatenate(ppm_chunks), labels, sources)


def combine_labelled_files(files: Sequence[LabelledFile]) -> LabelledSamples:
    """Concatenate `files`. The rows of a file that name no source form one source of their own."""
    # The NUL character keeps the name of such a source distinct from every name in a file.
    source_names = [source or f"\0{file_index}" for file_index, file in enumerate(files) for source in file.sources]
    _, source_indices = np.unique(source_names, return_inverse=True)
    labels = np.array([[name in label for name in CLASSES] for file in files for label in file.labels])
    samples = LabelledSamples(np.concatenate([file.ppm for file in files]), labels, source_indices)
    if not samples.has_fault.any():
        raise UserError("every sample is labelled N (no fault): there are no fault types to classify")
    return samples


def _parse_label_cell(text: str, location: str) -> Label:
    if label := parse_label(text):
        return label
    raise UserError(
        f"{location}: the label {quote_cell(text)} is not one of {', '.join(CLASSES)}. "
        "Map it with --label TEXT=TYPE, or skip its rows with --label TEXT="
    )


def _parse_label_option(text: str, fault_types: str) -> Label:
    if not fault_types:
        return ()
    if label := parse_label(fault_types):
        return label
    raise UserError(
        f"--label {text}={fault_types}: the type must be one of {', '.join(CLASSES)}, or several as in T1/T2"
    )


def _parse_assignment(text: str) -> tuple[str, str]:
    name, separator, value = text.rpartition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"must contain '=', got {text!r}")
    return name.strip(), value.strip()
