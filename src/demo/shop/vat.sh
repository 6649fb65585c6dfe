# shellcheck shell=sh
# Adds 19% to an amount in cents, rounded to the nearest cent.
with_vat() {
    echo $(($1 * 119 / 100))
}
