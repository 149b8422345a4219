#!/bin/sh
# Installs or upgrades dga-monitor on a systemd gateway. Run it as root, from a checkout or a bundle.
# The configuration and the state are kept. If a step fails, the running release stays in service.
set -eu
umask 022
source_directory=$(cd "$(dirname "$0")/.." && pwd)
install_directory=/opt/dga-monitor
config_file=/etc/dga-monitor/config.toml
unit_file=/etc/systemd/system/dga-monitor.service

exit_with_error() {
    echo "install: $*" >&2
    exit 1
}

# The unit's ProtectHome= and PrivateTmp= hide these directories from the service.
require_visible_to_service() {
    case $1/ in
    /home/* | /root/* | /run/user/* | /tmp/* | /var/tmp/*)
        exit_with_error "the service cannot run the Python in $1: its sandbox hides /home, /root, /run/user, /tmp and" \
            "/var/tmp. Install Python under /opt or /usr, then run: sudo PYTHON=/path/to/python3.15 $0"
        ;;
    esac
}

# The name is a hash of the interpreter and the wheels' contents, so that installing the same release again is a no-op.
compute_release_name() {
    "$python" - "$bundle_directory" <<'PYTHON'
import hashlib, pathlib, sys, zipfile
wheels = sorted(pathlib.Path(sys.argv[1], "wheels").glob("*.whl"))
checksums = sorted((member.filename, member.CRC) for wheel in wheels for member in zipfile.ZipFile(wheel).infolist())
print("release-" + hashlib.sha256(repr((sys.executable, sys.version, checksums)).encode()).hexdigest()[:12])
PYTHON
}

install_release() {
    echo "Installing into $release_directory"
    rm -rf "$release_directory"
    "$python" -m venv --without-pip "$release_directory"  # pip runs from its wheel, so ensurepip is not required
    pip_wheel=$(echo "$bundle_directory"/wheels/pip-*.whl)
    if ! "$release_directory/bin/python" "$pip_wheel/pip" --isolated --quiet --disable-pip-version-check \
        install --no-index --find-links "$bundle_directory/wheels" dga-monitor; then
        rm -rf "$release_directory"
        exit_with_error "the wheels in $bundle_directory cannot be installed on $(uname -m) with" \
            "$("$python" --version); build a matching bundle with deploy/bundle.sh"
    fi
    cp -R "$bundle_directory/docs" "$release_directory"
    touch "$release_directory/complete"
}

create_user_and_directories() {
    id dga-monitor >/dev/null 2>&1 || useradd --system --user-group --no-create-home \
        --home-dir /var/lib/dga-monitor --shell /usr/sbin/nologin dga-monitor
    getent group dialout >/dev/null || groupadd --system dialout
    [ -d /var/lib/dga-monitor ] || install -d -m 750 -o dga-monitor -g dga-monitor /var/lib/dga-monitor
    [ -d /etc/dga-monitor/credentials ] || install -d -m 700 /etc/dga-monitor/credentials
    [ -e "$config_file" ] || install -m 640 -g dga-monitor "$bundle_directory/configs/site.toml" "$config_file"
}

run_as_service_user() {
    "$python" - "$@" <<'PYTHON'
import grp, pwd, subprocess, sys
user = pwd.getpwnam("dga-monitor")
group_ids = [group.gr_gid for group in grp.getgrall() if user.pw_name in group.gr_mem]
try:
    sys.exit(subprocess.call(sys.argv[1:], user=user.pw_uid, group=user.pw_gid, extra_groups=group_ids, cwd="/"))
except OSError as error:
    sys.exit(error)
PYTHON
}

remove_old_releases() {
    previous_release=$(readlink "$install_directory/previous" || true)
    for directory in "$install_directory"/release-*; do
        [ "$directory" = "$release_directory" ] || [ "$directory" = "$previous_release" ] || rm -rf "$directory"
    done
}

[ $# = 0 ] || exit_with_error "no arguments are accepted, got '$*'; set PYTHON=/path/to/python to select the interpreter"
python=$(sh "$source_directory/deploy/find-python.sh" "$install_directory/current/bin/python") ||
    exit_with_error "nothing was changed; to select the interpreter, run: sudo PYTHON=/path/to/python3.15 $0"
require_visible_to_service "$python"
require_visible_to_service "$("$python" -c 'import os, sys; print(os.path.realpath(sys.base_prefix))')"
[ "$(id -u)" = 0 ] || exit_with_error "root privileges are required; run: sudo $0"

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
bundle_directory=$source_directory
if [ ! -d "$source_directory/wheels" ]; then
    echo "Downloading the dependencies"
    bundle_directory=$temp_directory/bundle
    if ! PYTHON=$python sh "$source_directory/deploy/bundle.sh" "$bundle_directory" 2>"$temp_directory/log"; then
        cat "$temp_directory/log" >&2
        exit_with_error "could not download the dependencies; without internet access, use deploy/bundle.sh"
    fi
fi

release_directory=$install_directory/$(compute_release_name)
[ -e "$release_directory/complete" ] || install_release
create_user_and_directories
run_as_service_user "$release_directory/bin/dga-monitor" --version >/dev/null ||
    exit_with_error "the user dga-monitor cannot run $python; make its directories readable and run this again." \
        "The active release is unchanged."
"$release_directory/bin/dga-monitor" check --config "$config_file" >/dev/null ||
    exit_with_error "$config_file is invalid; correct it and run this again. The active release is unchanged."

active_release=$(readlink "$install_directory/current" || true)
needs_restart=
cmp -s "$bundle_directory/systemd/dga-monitor.service" "$unit_file" || needs_restart=yes
install -m 644 "$bundle_directory/systemd/dga-monitor.service" "$unit_file"
if [ "$active_release" != "$release_directory" ]; then
    needs_restart=yes
    [ -z "$active_release" ] || ln -sfn "$active_release" "$install_directory/previous"
    ln -sfn "$release_directory" "$install_directory/next"
    mv -T "$install_directory/next" "$install_directory/current"  # atomic switch
fi
ln -sfn "$install_directory/current/bin/dga-monitor" /usr/local/bin/dga-monitor
remove_old_releases

[ ! -d /run/systemd/system ] || systemctl daemon-reload
if ! systemctl --quiet is-active dga-monitor 2>/dev/null; then
    echo "Installed. Edit $config_file, then run: systemctl enable --now dga-monitor"
elif [ -z "$needs_restart" ]; then
    echo "Already up to date and running."
elif systemctl restart dga-monitor; then
    echo "Upgraded and running."
else
    ln -sfn "$active_release" "$install_directory/current"
    systemctl restart dga-monitor || true
    exit_with_error "the new release failed to start, so $active_release was restored; see: journalctl -u dga-monitor"
fi
