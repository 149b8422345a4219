#!/bin/sh
# Usage: guest.sh PYTHON
# Runs inside the guest: commissions a gateway from /bundle and checks the service. PYTHON is not on the PATH.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
python=$1
config_file=/etc/dga-monitor/config.toml
trap 'journalctl --no-pager -u dga-monitor | tail -n 40' EXIT

report_pass() { echo "passed: $*"; }
exit_with_failure() { echo "FAILED: $*" && exit 1; }
wait_until() {
    for _ in $(seq 60); do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 2
    done
    exit_with_failure "timed out waiting for: $*"
}
get_property() { systemctl show --value --property "$1" dga-monitor; }
count_samples() { dga-monitor export samples | grep -c ,T1,; }
has_more_samples_than() { [ "$(count_samples)" -gt "$1" ]; }
has_status_line() { dga-monitor status | grep -q "$1"; }
has_restarted() { [ "$(get_property NRestarts)" = 1 ] && systemctl is-active dga-monitor; }
has_open_serial_port() { find "/proc/$(get_property MainPID)/fd" -lname /dev/ttyS1 | grep -q .; }
has_acknowledgement() { dga-monitor export audit | grep -q acknowledged,installer; }

# Usage: assert_install_refused EXPECTED_MESSAGE [VARIABLE=VALUE]
assert_install_refused() {
    expected_message=$1 && shift
    if output=$(env "$@" /bundle/deploy/install.sh 2>&1); then exit_with_failure "install.sh accepted: $*"; fi
    echo "$output" | grep "$expected_message"
}

assert_install_refused "requires Python 3.15"
mkdir -p /root/bin && cp "$python" /root/bin && ln -s "$(dirname "$python")/../lib" /root/lib
assert_install_refused "sandbox hides" "PYTHON=/root/bin/$(basename "$python")"
[ ! -e /opt/dga-monitor ]
[ ! -e /etc/dga-monitor ]
report_pass "refuses an old Python and one under /root, and changes nothing"

# Through a symbolic link under /root, as pyenv provides it.
ln -s "$python" /root/python
if [ -d /old-bundle ]; then /old-bundle/deploy/install.sh; else PYTHON=/root/python /bundle/deploy/install.sh; fi
report_pass "installs without a network"

mosquitto_passwd -b -c /etc/mosquitto/passwords north guest-only
printf 'listener 1883 127.0.0.1\npassword_file /etc/mosquitto/passwords\n' >/etc/mosquitto/conf.d/guest.conf
systemctl restart mosquitto
echo guest-only >/etc/dga-monitor/credentials/mqtt__password
chgrp dialout /dev/ttyS1 && chmod 660 /dev/ttyS1  # the guest has no udev
systemd-run --quiet dga-monitor simulate --fault arcing --cycle-seconds 3
cat >"$config_file" <<TOML
site = "north"
mqtt = { username = "north" }
web = {}
sparkplug = { group = "substations" }
modbus_server = {}
influxdb = { database = "dga" }
[[transformers]]
name = "T1"
fluid = "mineral"
modbus = { host = "127.0.0.1", port = 5502, profile = "vaisala-opt100", poll_seconds = 1 }
[[transformers]]
name = "serial"
fluid = "mineral"
modbus = { serial = "/dev/ttyS1", profile = "vaisala-mht410", poll_seconds = 5 }
TOML
systemctl enable --now dga-monitor
wait_until has_more_samples_than 2
wait_until has_status_line "T1 *CRITICAL"
dga-monitor ack T1 --by installer
report_pass "stores a simulated monitor's samples and raises an alarm"

if [ -d /old-bundle ]; then
    pid=$(get_property MainPID)
    assert_install_refused "requires Python 3.15"
    [ "$(get_property MainPID)" = "$pid" ]
    config_checksum=$(cksum "$config_file")
    old_samples=$(dga-monitor export samples | grep ,T1, | cut -d, -f1-8)
    PYTHON=/root/python /bundle/deploy/install.sh | grep Upgraded
    [ "$(cksum "$config_file")" = "$config_checksum" ]
    sample_count=$(echo "$old_samples" | wc -l)
    [ "$(dga-monitor export samples | grep ,T1, | cut -d, -f1-8 | head -n "$sample_count")" = "$old_samples" ]
    has_status_line "T1 *CRITICAL"
    has_acknowledgement
    wait_until has_more_samples_than "$(count_samples)"
    report_pass "upgrades from $(/opt/dga-monitor/previous/bin/python --version), keeping the configuration and state"
fi

pid=$(get_property MainPID)
[ "$(stat -c %U "/proc/$pid")" = dga-monitor ]
[ "$(readlink "/proc/$pid/exe")" = "$python" ]
grep -qz '^MALLOC_ARENA_MAX=1$' "/proc/$pid/environ"
report_pass "runs unprivileged on $("$python" --version)"
mosquitto_sub -h 127.0.0.1 -u north -P guest-only -t dga/north/status -C 1 -W 60 | grep -q true
report_pass "connects to the broker with a systemd credential"
wait_until has_open_serial_port
report_pass "opens a serial port"
python3 -c 'import urllib.request; assert b"T1" in urllib.request.urlopen("http://127.0.0.1:8650/", timeout=120).read()'
report_pass "serves the page"

printf '[[transformers]]\nname = "added"\nfluid = "mineral"\n' >>"$config_file"
systemctl reload dga-monitor
wait_until has_status_line ^added
report_pass "reloads"
echo "misspelt = 1" >>"$config_file"
if systemctl reload dga-monitor; then exit_with_failure "an invalid configuration was reloaded"; fi
wait_until has_more_samples_than "$(count_samples)"
[ "$(get_property MainPID)" = "$pid" ]
report_pass "rejects an invalid configuration on reload and keeps running"
sed -i '$d' "$config_file"

sample_count=$(count_samples)
kill -STOP "$pid"
wait_until has_restarted
wait_until has_more_samples_than "$sample_count"
has_status_line "T1 *CRITICAL"
has_acknowledgement
report_pass "restarts with its state after a hang"

# PYTHON is unset from here on: the installer reuses the interpreter of the active release.
pid=$(get_property MainPID)
/bundle/deploy/install.sh | grep "Already up to date"
[ "$(get_property MainPID)" = "$pid" ]
python3 -c "import glob, zipfile; zipfile.ZipFile(*glob.glob('/bundle/wheels/dga_*'), 'a').writestr('monitor/added', '')"
/bundle/deploy/install.sh | grep Upgraded
ls /opt/dga-monitor/current/lib/python3.*/site-packages/monitor/added
has_status_line ^added
has_more_samples_than "$sample_count"
report_pass "reinstalling changes nothing, and an upgrade keeps the configuration and state"

systemctl stop dga-monitor
[ "$(get_property Result)" = success ]
report_pass "stops cleanly"
systemd-analyze security dga-monitor | tail -n 1
echo "ALL CHECKS PASSED"
