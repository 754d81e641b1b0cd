#!/bin/sh
# Prices are in cents.

total() {
  sum=0
  for price in "$@"; do
    sum=$((sum + price))
  done
  with_tax "$sum"
}

with_tax() {
  echo $((($1 * 120 + 50) / 100))
}
