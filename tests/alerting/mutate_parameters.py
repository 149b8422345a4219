"""Checks that doubling any detection parameter fails a test: `python -m tests.alerting.mutate_parameters`.

Each number in a tuple or a mapping is doubled separately. It takes several minutes, so CI does not run it.
"""

import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from monitor.alerting.detection import parameters

# The parameters must change before any other module of the detector reads them.
TEST_SCRIPT = """
from monitor.alerting.detection import parameters
parameters.{name} = {value!r}
from random import Random
from tests.alerting.test_recorded_events import SCENARIOS, test_scenario_events_match_the_recording
for name in Random(0).sample(list(SCENARIOS), len(SCENARIOS)):  # mixed, to reach a failure early
    test_scenario_events_match_the_recording(name)
"""


def generate_mutations(value, path=""):
    """Yield a label and a copy of `value` for each non-zero number in it, with that number doubled."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            for label, mutation in generate_mutations(item, f"{path}[{key!r}]"):
                yield label, value | {key: mutation}
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            for label, mutation in generate_mutations(item, f"{path}[{index}]"):
                yield label, (*value[:index], mutation, *value[index + 1 :])
    elif not isinstance(value, str) and value:
        yield path, 2 * value


def is_detected(name, value):
    command = [sys.executable, "-c", TEST_SCRIPT.format(name=name, value=value)]
    return subprocess.run(command, capture_output=True, check=False).returncode != 0


if __name__ == "__main__":
    names = sys.argv[1:] or filter(str.isupper, vars(parameters))
    cases = [(name, *mutation) for name in names for mutation in generate_mutations(getattr(parameters, name), name)]
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(lambda case: is_detected(case[0], case[2]), cases))
    survivors = [label for (_, label, _), result in zip(cases, results, strict=True) if not result]
    print(f"{len(cases) - len(survivors)} of {len(cases)} mutations fail a test", *survivors, sep="\n")
    sys.exit(bool(survivors))
