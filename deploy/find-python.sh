#!/bin/sh
# Usage: find-python.sh [FALLBACK...]
# Prints the real path of a Python 3.15 or later: $PYTHON if it is set, otherwise the first suitable one among
# python3.15, python3 and each FALLBACK. Symbolic links are resolved because a virtual environment records this path.
set -eu
min_version=3.15

print_path_if_supported() {
    "$1" -c '
import os, sys
if sys.version_info < tuple(map(int, sys.argv[1].split("."))):
    sys.exit(1)
print(os.path.realpath(sys.executable))' "$min_version" 2>/dev/null
}

describe_interpreter() {
    version=$("$1" --version 2>&1) || version="not a runnable interpreter"
    echo "$1 is $version"
}

if [ -n "${PYTHON:-}" ]; then
    print_path_if_supported "$PYTHON" && exit
    cause="PYTHON=$(describe_interpreter "$PYTHON")"
else
    for candidate in "python$min_version" python3 "$@"; do
        print_path_if_supported "$candidate" && exit
    done
    cause="python$min_version is not on the PATH and $(describe_interpreter python3)"
fi
echo "dga-monitor requires Python $min_version or later, but $cause." >&2
echo "Install it (see docs/commissioning.md) and set PYTHON=/path/to/python$min_version." >&2
exit 1
