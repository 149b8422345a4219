#!/bin/sh
# Boots systemd in a QEMU guest without a network, and runs guest.sh there to install from a bundle and check the service.
# Requires root on x86-64 Debian with debootstrap, qemu-system-x86 and cpio. It is too slow for CI.
#
#   sudo [PYTHON=...] [OLD_BUNDLE=...] tests/systemd_guest/run.sh [CACHE_DIRECTORY]
#
# PYTHON           a self-contained Python 3.15, such as a conda-forge environment; its prefix is copied into the guest
# OLD_BUNDLE       a bundle of an earlier release for Debian's Python; the guest installs it first and upgrades from it
# CACHE_DIRECTORY  keeps the guest's root file system and kernel for the next run
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)
deploy_directory=$script_directory/../../deploy
cache_directory=${1:-$(mktemp -d)}
guest_root=$cache_directory/root
python=$("$deploy_directory/find-python.sh")
python_prefix=$("$python" -c 'import os, sys; print(os.path.realpath(sys.base_prefix))')
case $python_prefix in
/usr | /usr/local)
    echo "PYTHON must have a prefix of its own to copy into the guest, got $python in $python_prefix" >&2
    exit 2
    ;;
esac

if [ ! -e "$cache_directory/vmlinuz" ]; then
    mkdir -p "$cache_directory"
    codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $codename" | head -n 1)
    debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,python3,mosquitto,mosquitto-clients \
        "$codename" "$guest_root" "$mirror" >"$cache_directory/debootstrap.log"
    for directory in var/cache/apt var/lib/apt usr/share/doc usr/share/locale; do
        rm -rf "${guest_root:?}/$directory"
    done
    kernel_package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p' | head -n 1)
    (cd "$cache_directory" && apt-get -qq download "$kernel_package" &&
        dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards './boot/vmlinuz*' >vmlinuz)
fi

rm -rf "$guest_root/bundle" "$guest_root/old-bundle" "$guest_root/opt/python"
cp -a "$python_prefix" "$guest_root/opt/python"
PYTHON=$python "$deploy_directory/bundle.sh" "$guest_root/bundle"
[ -z "${OLD_BUNDLE:-}" ] || cp -R "$OLD_BUNDLE" "$guest_root/old-bundle"
install -m 755 "$script_directory/guest.sh" "$guest_root/guest.sh"
cat >"$guest_root/etc/systemd/system/guest.service" <<UNIT
[Unit]
Wants=mosquitto.service dbus.service
After=mosquitto.service dbus.service
[Service]
ExecStart=/guest.sh /opt/python/bin/$(basename "$python")
ExecStopPost=systemctl poweroff --force
StandardOutput=tty
TTYPath=/dev/console
UNIT
# systemd's sandbox requires the root to be a mount point, which the initramfs is not.
cat >"$guest_root/init" <<'INIT'
#!/bin/sh
mkdir /new && mount -t tmpfs -o mode=755 root /new
for entry in /*; do [ "$entry" = /new ] || cp -a "$entry" /new; done
mount -t devtmpfs devices /new/dev
cd /new && mount --move . / && exec chroot . /lib/systemd/systemd
INIT
chmod +x "$guest_root/init"
(cd "$guest_root" && find . | cpio --quiet -o -H newc) >"$cache_directory/initrd"

timeout 1800 qemu-system-x86_64 -accel tcg -cpu Nehalem -m 6144 -nic none -display none -no-reboot \
    -serial "file:$cache_directory/console.log" -serial null \
    -kernel "$cache_directory/vmlinuz" -initrd "$cache_directory/initrd" \
    -append "console=ttyS0 quiet panic=-1 systemd.unit=guest.service systemd.show_status=false"
cat "$cache_directory/console.log"
grep -q "^ALL CHECKS PASSED" "$cache_directory/console.log"
