. ./prices.sh
number=0 failed=0

check() {
    number=$((number + 1))
    if [ "$2" = "$3" ]; then
        echo "ok $number - $1"
    else
        echo "not ok $number - $1"
        echo "# expected $3, got $2"
        failed=$((failed + 1))
    fi
}

echo "TAP version 13"
check "total multiplies" "$(total 250 4)" 1000
check "a discount is a percentage" "$(discounted 2000 10)" 1800
check "small orders pay shipping" "$(shipping 1200)" 495
check "shipping is free from 50.00" "$(shipping 5000)" 0
echo "1..$number"
echo "# tests $number"
echo "# pass $((number - failed))"
echo "# fail $failed"
[ $failed = 0 ]
