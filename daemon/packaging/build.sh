#!/usr/bin/env bash
# Makes the Debian packages allot, liballot0 and liballot-dev from a finished build, and allot-envoy if the
# build has it. It needs debhelper.
set -euo pipefail
if (($# < 2 || $# > 3)); then
  echo "Usage: $0 BUILD_DIR OUT_DIR [REVISION]" >&2
  exit 2
fi
if [[ ! -x $1/bin/allotd ]]; then
  echo "$0: $1 has no bin/allotd; build it first" >&2
  exit 2
fi
here=$(dirname "$(readlink -f "$0")")
# shellcheck source-path=SCRIPTDIR
. "$here/need.sh"
need dh:debhelper
cached() { sed -n "s/^$1:[A-Z]*=//p" "$ALLOT_BUILD_DIR/CMakeCache.txt"; }
ALLOT_BUILD_DIR=$(readlink -f "$1")
ALLOT_LIBDIR=$(cached CMAKE_INSTALL_LIBDIR)
export ALLOT_BUILD_DIR ALLOT_LIBDIR
if [[ ! -x $1/bin/allot-envoy ]]; then
  echo "$0: leaving out allot-envoy, since $1 was built without gRPC" >&2
  export DEB_BUILD_PROFILES=pkg.allot.noenvoy
fi
version=$(cached CMAKE_PROJECT_VERSION)-${3:-1}
dpkg --validate-version "$version"

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$2" "$work/allot"
cp -r "$here/debian" "$here/allot.toml" "$here/envoy.toml" "$here/../../docs" "$work/allot"
cat >"$work/allot/debian/changelog" <<END
allot ($version) $(source /etc/os-release && echo "${VERSION_CODENAME:-unstable}"); urgency=medium

  * Package Allot $version.

 -- $(sed -n 's/^Maintainer: //p' "$here/debian/control")  $(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
if ! (cd "$work/allot" && DEB_RULES_REQUIRES_ROOT=no make -f debian/rules binary) >"$work/log" 2>&1; then
  cat "$work/log" >&2
  exit 1
fi
for package in "$work"/*.deb; do
  cp "$package" "$2"
  echo "$2/${package##*/}"
done
