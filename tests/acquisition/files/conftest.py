"""Fixtures that read sample files into plain lists."""

from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest

from monitor.acquisition.files.chunks import ReadOptions
from monitor.acquisition.files.reader import read_chunks
from monitor.domain.quantities import QUANTITIES
from monitor.domain.timestamps import format_time


def read_into_lists(path, require_time=False, text_roles=(), **options):
    """Return the samples of `path` as lists, with one attribute per quantity and None for a missing value."""
    warnings, progress_messages = [], []
    chunks = list(
        read_chunks(
            path,
            ReadOptions(**options),
            on_warning=warnings.append,
            on_progress=progress_messages.append,
            require_time=require_time,
            text_roles=text_roles,
        )
    )
    values = np.concatenate([chunk.values for chunk in chunks])
    quality = np.concatenate([chunk.quality for chunk in chunks])
    columns = {
        quantity: [None if np.isnan(value) else value for value in column]
        for quantity, column in zip(QUANTITIES, values.T.tolist(), strict=True)
    }
    return SimpleNamespace(
        **columns,
        values={quantity: column for quantity, column in columns.items() if set(column) != {None}},
        quality=dict(zip(QUANTITIES, quality.T.tolist(), strict=True)),
        row_numbers=[*chunk.row_numbers.tolist() for chunk in chunks],
        assets=[*chunk.assets for chunk in chunks],
        times=[None if np.isnan(time_s) else format_time(time_s) for chunk in chunks for time_s in chunk.time_s],
        texts={role: [*chunk.texts[role] for chunk in chunks] for role in chunks[0].texts},
        warnings="\n".join(warnings),
        progress_messages=progress_messages,
    )


@pytest.fixture(scope="session")
def read_samples(tmp_path_factory):
    """A function that reads a path, the text or bytes of a file, or a workbook given as {sheet name: rows}."""
    temporary_path = tmp_path_factory.mktemp("files") / "samples"

    def read_content(content, **options):
        if isinstance(content, dict):
            workbook = openpyxl.Workbook(write_only=True)
            for sheet_name, rows in content.items():
                sheet = workbook.create_sheet(sheet_name)
                for row in rows:
                    sheet.append(row)
            workbook.save(temporary_path)
        elif isinstance(content, str | bytes):
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            return read_into_lists(content, **options)
        return read_into_lists(temporary_path, **options)

    return read_content


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few rows span several blocks."""
    monkeypatch.setattr("monitor.acquisition.files.tables.BLOCK_CHARACTER_COUNT", 64)
