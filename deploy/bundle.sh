#!/bin/sh
# Builds a directory from which dga-monitor can be installed on a gateway without internet access.
#
#   deploy/bundle.sh DIRECTORY [options for pip download]
#
# By default the wheels match this machine's architecture and Python. For another architecture, add for example:
#   --python-version 3.15 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
set -eu
[ $# -ge 1 ] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
bundle_directory=$1 && shift
project_directory=$(cd "$(dirname "$0")/.." && pwd)

if [ -n "$(ls -A "$bundle_directory" 2>/dev/null)" ]; then
    echo "bundle: DIRECTORY must be new or empty, got $bundle_directory" >&2
    exit 2
fi
python=$(sh "$project_directory/deploy/find-python.sh")
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

run_pip() {
    "$temp_directory/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"
}

"$python" -m venv "$temp_directory/venv" ||
    { echo "bundle: $python cannot create a virtual environment; install its venv package (python3.15-venv)" >&2; exit 1; }

# Building from a copy keeps root-owned files out of the checkout, and stale build output out of the wheel.
mkdir "$temp_directory/source"
for entry in monitor pyproject.toml README.md; do
    cp -R "$project_directory/$entry" "$temp_directory/source"
done
run_pip wheel --no-deps --wheel-dir "$temp_directory" "$temp_directory/source"
run_pip download --dest "$temp_directory/wheels" --only-binary :all: --constraint "$project_directory/constraints.txt" \
    "$@" "$temp_directory"/*.whl pip

# Written last, so that a failed download leaves no partial bundle.
mkdir -p "$bundle_directory/deploy"
cp "$project_directory/deploy/install.sh" "$project_directory/deploy/find-python.sh" "$bundle_directory/deploy"
cp -R "$temp_directory/wheels" "$project_directory/configs" "$project_directory/docs" "$project_directory/systemd" \
    "$bundle_directory"
echo "The bundle is in $bundle_directory. On the gateway, run its deploy/install.sh as root." >&2
