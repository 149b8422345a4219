"""The CSV writer that `export` and `points` use."""

import io

from monitor.reporting.formats.csv_writer import write_csv


def test_strings_are_escaped_and_numbers_are_not():
    file = io.StringIO()
    write_csv(file, [["=1+1", "-5", -5, None, "T1"]])
    assert file.getvalue() == "'=1+1,'-5,-5,,T1\r\n"
