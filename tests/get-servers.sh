#!/bin/sh
# Downloads the servers and clients that the tests use into .tools, without root and without changing the system.
# A test whose program is unavailable is skipped, with the name of the package to install.
set -u
tools_directory="$(cd "$(dirname "$0")/.." && pwd)/.tools"
PATH="$tools_directory/bin:$PATH:/usr/sbin"
# PROGRAM:DEBIAN_PACKAGE
requirements="mosquitto:mosquitto mosquitto_passwd:mosquitto mosquitto_sub:mosquitto-clients influxd:influxdb mbpoll:mbpoll socat:socat"

run_private_apt() {
    apt-get -qq -o Dir::State::Lists="$tools_directory/apt/lists" -o Dir::Cache="$tools_directory/apt" -o Debug::NoLocking=1 \
        -o APT::Sandbox::User="$(id -un)" -c "$tools_directory/apt/no-hooks.conf" "$@"
}

unpack_packages() {
    echo "Unpacking$1 into .tools" >&2
    mkdir -p "$tools_directory/apt/lists/partial" "$tools_directory/apt/archives/partial" "$tools_directory/root" "$tools_directory/bin"
    printf '#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >"$tools_directory/apt/no-hooks.conf"
    run_private_apt update
    for package in $1; do
        run_private_apt install --yes --download-only --reinstall --no-install-recommends "$package" >/dev/null
    done
    find "$tools_directory/apt/archives" -name '*.deb' -exec dpkg-deb --extract {} "$tools_directory/root" \;
    rm -rf "$tools_directory/apt"
    library_path=$(find "$tools_directory/root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
    for requirement in $requirements; do
        executable=$(find "$tools_directory/root" -path "*bin/${requirement%:*}" | head -n 1)
        [ -n "$executable" ] || continue
        printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$library_path" "$executable" >"$tools_directory/bin/${requirement%:*}"
        chmod +x "$tools_directory/bin/${requirement%:*}"
    done
}

list_missing_packages() {
    for requirement in $requirements; do command -v "${requirement%:*}" >/dev/null || echo " ${requirement#*:}"; done | sort -u | tr -d '\n'
}

[ -z "$(list_missing_packages)" ] || ! command -v apt-get >/dev/null || unpack_packages "$(list_missing_packages)"
[ -z "$(list_missing_packages)" ] || echo "Tests that require these packages will be skipped:$(list_missing_packages)" >&2

if [ ! -d "$tools_directory/node_modules/sparkplug-payload" ] && command -v npm >/dev/null; then
    mkdir -p "$tools_directory" && npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools_directory" sparkplug-payload@1.0.3
fi
exit 0
