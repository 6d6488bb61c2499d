#!/usr/bin/env bash
# Boots a Debian 12 root of its own, with no network, and there installs the packages, upgrades them under a
# running client, and checks the books. Nothing is installed on this machine.
# It needs root, debhelper, debootstrap and systemd-container.
set -euo pipefail
if (($# != 1 || EUID != 0)); then
  echo "Usage, as root: [ALLOT_BASE_ROOT=DIR] $0 BUILD_DIR" >&2
  echo "DIR keeps the bare root between runs." >&2
  exit 2
fi
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
base=${ALLOT_BASE_ROOT:-$work/base}
root=$work/root

[[ -x $base/usr/bin/systemctl ]] ||
  debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus bookworm "$base" >/dev/null
cp -a "$base" "$root"
cp -r "$here/check" "$root/check"
"$here/build.sh" "$1" "$root/check/old" 1
"$here/build.sh" "$1" "$root/check/new" 2

chroot "$root" sh -ec 'apt-get update -qq
  apt-get install -y -qq --no-install-recommends --download-only g++ pkg-config /check/old/*.deb'
systemd-nspawn --quiet --directory "$root" --register=no --keep-unit --private-network --console=pipe --boot \
  systemd.run=/check/inside.sh systemd.show_status=no </dev/null || true
cat "$root/check/log"
[[ -e $root/check/passed ]]
