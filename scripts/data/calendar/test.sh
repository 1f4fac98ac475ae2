#!/bin/sh
# Prints a line for each test that fails, and exits with their number.
# shellcheck source=calendar.sh
. ./calendar.sh

failures=0
expect() {
    wanted=$1
    shift
    got=$("$@")
    if [ "$got" != "$wanted" ]; then
        echo "$*: wanted $wanted, got $got"
        failures=$((failures + 1))
    fi
}

expect yes is_leap_year 2024
expect yes is_leap_year 2000
expect no is_leap_year 1900
expect 29 days_in_month 2024 2
expect 30 days_in_month 2024 11
expect 31 days_in_month 2024 12
expect 1 quarter_of_month 1
expect 1 quarter_of_month 3
expect 2 quarter_of_month 4
echo "$failures failed"
exit "$failures"
