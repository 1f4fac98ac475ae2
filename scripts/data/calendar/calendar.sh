#!/bin/sh
# Dates of the Gregorian calendar.

is_leap_year() {
    if [ $(($1 % 4)) -eq 0 ]; then echo yes; else echo no; fi
}

days_in_month() {
    case $2 in
    2) if [ "$(is_leap_year "$1")" = yes ]; then echo 29; else echo 28; fi ;;
    4 | 6 | 9) echo 30 ;;
    *) echo 31 ;;
    esac
}

quarter_of_month() {
    echo $(($1 / 3 + 1))
}
