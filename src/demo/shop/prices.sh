# Amounts are in cents.

total() {
    echo $(($1 * $2))
}

discounted() {
    echo $(($1 - $2))
}

shipping() {
    if [ "$1" -gt 5000 ]; then
        echo 0
    else
        echo 495
    fi
}
