#!/usr/bin/env bash
# Boots a Debian 12 root of its own, with no network, and there installs the packages, upgrades them under a
# running client, and checks the ledger state. Nothing is installed on this machine.
# It needs root, debhelper, debootstrap and systemd-container.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source-path=SCRIPTDIR
. "$here/need.sh"
if (($# != 1 || EUID != 0)); then
  echo "Usage, as root: [ALLOT_BASE_ROOT=DIR] $0 BUILD_DIR" >&2
  echo "DIR keeps the bare root between runs." >&2
  exit 2
fi
need dh:debhelper debootstrap:debootstrap systemd-nspawn:systemd-container
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
base=${ALLOT_BASE_ROOT:-$work/base}
root=$work/root

# The packages come first, so that a wrong BUILD_DIR shows before the long download.
cp -r "$here/check" "$work/check"
"$here/build.sh" "$1" "$work/check/old" 1
"$here/build.sh" "$1" "$work/check/new" 2
[[ -x $base/usr/bin/systemctl ]] ||
  debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus bookworm "$base" >/dev/null
cp -a "$base" "$root"
mv "$work/check" "$root"

chroot "$root" sh -ec 'apt-get update -qq
  apt-get install -y -qq --no-install-recommends --download-only g++ pkg-config /check/old/*.deb'
systemd-nspawn --quiet --directory "$root" --register=no --keep-unit --private-network --console=pipe --boot \
  systemd.run=/check/inside.sh systemd.show_status=no </dev/null || true
cat "$root/check/log"
[[ -e $root/check/passed ]]
