# shellcheck shell=bash
# A new Debian 12 root in $system, which goes when the script that sources this ends. It needs root.

system=$(mktemp -d)
trap 'rm -rf --one-file-system "$system"' EXIT
chmod 755 "$system"

# make_root MIRROR
make_root() {
  # Its mounts end with the namespace, even if it is cut off.
  unshare --mount debootstrap --variant=minbase bookworm "$system" "$1" >/dev/null
  # So that apt reaches the mirror in the way that it does here.
  cp /etc/hosts "$system/etc"
  apt-config dump Acquire::http Acquire::https >"$system/etc/apt/apt.conf.d/99host"
}

# With a /proc, a /sys, a /dev/shm and terminals that only this command sees.
inside() {
  # shellcheck disable=SC2016  # for the inner shell
  unshare --mount-proc="$system/proc" --fork --pid sh -ec '
    mount -t sysfs -o ro sysfs "$1/sys"
    mount -t tmpfs tmpfs "$1/dev/shm"
    mount -t devpts -o ptmxmode=666 devpts "$1/dev/pts"
    exec chroot "$@"' sh "$system" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin \
    ${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

install() { inside DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" >/dev/null; }
