. "./${1:-prices}.sh"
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
. "./tests/${1:-prices}.sh"
echo "1..$number"
echo "# tests $number"
echo "# pass $((number - failed))"
echo "# fail $failed"
[ $failed = 0 ]
