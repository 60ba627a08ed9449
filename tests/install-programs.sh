#!/bin/sh
# Installs those of the tests' real programs that are missing. Each has its Debian package's name.
set -eu
PATH="$PATH:/usr/sbin"

missing=""
command -v apt-get >/dev/null && browser=chromium-headless-shell || browser=chromium
for program in redis-server flite espeak-ng lua5.2 $browser nginx prometheus; do
    command -v "$program" >/dev/null || missing="$missing $program"
done
case "$missing" in *nginx*) missing="$missing libnginx-mod-stream" ;; esac
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "The tests need these programs on PATH:$missing" >&2
    exit 1
fi
echo "Installing for the tests:$missing"
[ "$(id -u)" = 0 ] && sudo="" || sudo="sudo"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
