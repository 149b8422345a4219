#!/bin/sh
# Usage: ./make-secrets.sh [SITE...]
# Generates the missing passwords, and the broker logins for each SITE. Existing passwords are never changed.
set -eu
cd "$(dirname "$0")"

for site in "$@"; do
    case $site in
    '' | -* | ' '* | *' ' | *[/+#%:\\]* | *[[:cntrl:]]*)
        printf '%s %s\n' "usage: $0 [SITE...]; SITE must not be empty, start with a dash, start or end with a space," \
            "or contain a control character or any of / + # % : \\, got '$site'" >&2
        exit 2
        ;;
    esac
done

generate_password() {
    od -An -N24 -tx1 /dev/urandom | tr -d ' \n'
}

touch .env
chmod 600 .env
[ -z "$(tail -c 1 .env)" ] || echo >>.env
for variable in INFLUXDB_ADMIN_PASSWORD INFLUXDB_DAEMON_PASSWORD INFLUXDB_GRAFANA_PASSWORD \
    GRAFANA_ADMIN_PASSWORD GRAFANA_SECRET_KEY; do
    if ! grep -q "^$variable=." .env; then
        echo "$variable=$(generate_password)" >>.env
        echo "created $variable in .env"
    fi
done

# secrets/ is closed to other users of the host. Its contents are mounted into containers, whose users must read them.
mkdir -p secrets
chmod 700 secrets
umask 022
mkdir -p secrets/mqtt

create_login() {
    if [ ! -s "secrets/mqtt/$1" ]; then
        generate_password >"secrets/mqtt/$1"
        echo "created secrets/mqtt/$1"
    fi
}

create_login scada
for site in central "$@"; do
    create_login "site-$site"
    create_login "sensors-$site"
done
