#!/bin/sh
# Usage: start.sh DIRECTORY
# Starts Mosquitto with a user for each file in DIRECTORY/logins. The file contains the password; its name selects the ACL.
set -eu
cd "$1"
umask 077

print_site_acl() {
    cat <<ACL
topic read sensors/$1/#
topic write dga/$1/status
topic write dga/$1/+/state
topic write dga/$1/+/alert
topic read dga/$1/+/command
topic write spBv1.0/+/NBIRTH/$1
topic write spBv1.0/+/NDATA/$1
topic write spBv1.0/+/NDEATH/$1
topic write spBv1.0/+/DBIRTH/$1/+
topic write spBv1.0/+/DDATA/$1/+
topic write spBv1.0/+/DDEATH/$1/+
topic read spBv1.0/+/NCMD/$1
topic read spBv1.0/STATE/+
ACL
}

print_scada_acl() {
    cat <<ACL
topic read dga/#
topic write dga/+/+/command
topic read spBv1.0/#
topic write spBv1.0/+/NCMD/+
topic write spBv1.0/STATE/+
ACL
}

exit_with_error() {
    echo "$1" >&2
    exit 2
}

: >data/passwords
for login_file in logins/*; do
    [ -s "$login_file" ] || exit_with_error "$login_file is missing or contains no password; run ./make-secrets.sh"
    user=${login_file#logins/}
    echo "user $user"
    case $user in
    site-*) print_site_acl "${user#site-}" ;;
    sensors-*) echo "topic write sensors/${user#sensors-}/#" ;;
    scada*) print_scada_acl ;;
    *) exit_with_error "the name of $login_file must start with site-, sensors- or scada" ;;
    esac
    printf '%s:%s\n' "$user" "$(cat "$login_file")" >>data/passwords
done >data/acl
mosquitto_passwd -U data/passwords
exec mosquitto -c config/mosquitto.conf
