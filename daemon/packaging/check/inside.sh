#!/usr/bin/env bash
# Run by systemd in the root that check.sh boots.
set -euo pipefail
exec >/check/log 2>&1
trap 'echo "FAILED: $BASH_COMMAND"; journalctl -u allot --no-pager | tail -30' ERR
export DEBIAN_FRONTEND=noninteractive
cd /check
install_packages() { apt-get install -y -qq --no-install-recommends "$@" >apt.log 2>&1 || { cat apt.log && false; }; }
unit() { systemctl show allot --value --property "$1"; }
field() { sed -E "s/.*\"$1\":\"?([^\",}]*).*/\1/"; }
committed() { allot --json query tokens | field committed; }
await() { for _ in {1..600}; do eval "$1" && return || sleep 0.1; done && false; }
await_load() { await "((\$(committed) > $(committed) + 2000))"; }

echo "The library and its headers need none of the daemon's dependencies"
install_packages g++ pkg-config ./old/liballot*.deb
dpkg-query -W -f '${Package}: ${Depends}\n' liballot0 liballot-dev
[[ -z $(dpkg-query -W -f '${Package}\n' | grep -E '^(allot|libabsl|liburing|libspdlog|libsqlcipher)') ]]
read -ra flags <<<"$(pkg-config --cflags --libs allot)"
g++ -std=c++20 load.cpp -o load "${flags[@]}"

echo "Installing starts the daemon, as its own user"
install_packages ./old/allot_*.deb
[[ $(unit ActiveState) == active && $(stat -c %U "/proc/$(unit MainPID)") == allot ]]
[[ $(stat -c %U:%a /var/lib/allot) == allot:700 ]]
systemd-analyze verify allot.service
echo "Its ledger is written with $(allot --json status | field io)"

echo "A reload takes a good config, and fails on a bad one"
sed -i -E 's/^#([^ ])/\1/' /etc/allot/allot.toml
sed -i -E 's/^window = "day"$//; s/^limit = [0-9_]{9,}$/limit = "1T"/' /etc/allot/allot.toml
cat >>/etc/allot/allot.toml <<'END'
[[meter]]
name = "tokens"
unit = "token"
[[reconcile]]
every = "1s"
command = ["sh", "-c", "echo quota,actual; echo tokens/idle,0"]
END
systemctl restart allot
systemctl reload allot
cp /etc/allot/allot.toml edited.toml
echo 'limt = 1' >>/etc/allot/allot.toml
if systemctl reload allot 2>/dev/null; then false; fi
cp edited.toml /etc/allot/allot.toml
await 'journalctl -u allot -p err -o cat | grep "^keeping the old config.*limt"'

echo "Metering, scans and HTTP work within the unit's limits"
allot ingest - <<<'{"specversion":"1.0","id":"1","source":"s","type":"tokens","subject":"acme","time":"2024-09-03T10:00:00Z","data":{"quantity":5}}'
await '(($(allot --json status | field scans) > 0))'
[[ $(allot --json status | field alerts_raised) == 0 ]]
exec 3<>/dev/tcp/127.0.0.1/8780
printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
grep '200 OK' <&3

echo "Only members of allot-clients may reserve"
useradd --groups allot-clients member
useradd stranger
[[ $(runuser -u stranger -- allot --json consume tokens/acme 1 | field status || true) == forbidden ]]

if compgen -G './old/allot-envoy_*.deb' >/dev/null; then
  echo "allot-envoy waits to be enabled, and then reaches the daemon within its unit's limits"
  install_packages ./old/allot-envoy_*.deb
  if systemctl is-active --quiet allot-envoy; then false; fi
  systemctl enable --now allot-envoy
  await 'journalctl -u allot-envoy -o cat | grep "listening on 127.0.0.1:8081"'
  await 'grep -q /dev/shm/ "/proc/$(systemctl show allot-envoy --value --property MainPID)/maps"'
fi

echo "An upgrade under load loses nothing"
runuser -u member -- ./load /check/stop >load.out &
load=$!
await_load
before=$(unit MainPID) folder=$(stat -c %i /run/allot) segment=$(stat -Lc %i /run/allot/allot.sock.segment)
install_packages ./new/*.deb
[[ $(dpkg-query -W -f '${Version}' allot) == *-2 && $(unit MainPID) != "$before" && $(unit NRestarts) == 0 ]]
[[ $(stat -c %i /run/allot) == "$folder" && $(stat -Lc %i /run/allot/allot.sock.segment) == "$segment" ]]
cmp edited.toml /etc/allot/allot.toml
await_load

echo "The watchdog replaces a frozen daemon, and that loses nothing either"
mkdir /etc/systemd/system/allot.service.d
printf '[Service]\nWatchdogSec=3\nTimeoutAbortSec=1\nLimitCORE=0\n' >/etc/systemd/system/allot.service.d/quick.conf
systemctl daemon-reload
systemctl restart allot
sleep 7
[[ $(unit NRestarts) == 0 ]]
kill -STOP "$(unit MainPID)"
await '[[ $(unit NRestarts) == 1 && $(unit ActiveState) == active ]]'
await_load

touch stop
wait "$load"
read -r spent longest_wait_ms <load.out
echo "The client committed $spent units, and waited at most $longest_wait_ms ms, for the frozen daemon"
[[ $(committed) == "$spent" ]]

echo "A start that keeps failing is tried again until it works"
systemctl stop allot
mv /var/lib/allot/ledger /var/lib/allot/ledger.aside
touch /var/lib/allot/ledger
if systemctl start allot 2>/dev/null; then false; fi
await '(($(unit NRestarts) > 7))'
rm /var/lib/allot/ledger
mv -T /var/lib/allot/ledger.aside /var/lib/allot/ledger
await '[[ $(unit ActiveState) == active ]]'

echo "The ledger agrees, and outlasts a purge"
allot ledger verify --data-dir /var/lib/allot --json | grep -F "\"tokens\":{\"committed\":$spent,\"reserved\":0}"
apt-get purge -y -qq allot >apt.log
[[ $(unit ActiveState) == inactive && ! -e /etc/allot/allot.toml && -d /var/lib/allot/ledger ]]
echo PASSED
touch passed
