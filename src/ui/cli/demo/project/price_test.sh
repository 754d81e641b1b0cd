#!/bin/sh
set -e
# shellcheck source=/dev/null
. ./price.sh
# The demo counts the checks, and each takes a moment, as real ones do.
printf . >> "$TENURE_HOME/checks"
sleep 0.2

expect() {
  [ "$1" = "$2" ] || { echo "FAILED: expected $2, got $1"; exit 1; }
}

expect "$(total 100 200)" 360
expect "$(total 104)" 125
