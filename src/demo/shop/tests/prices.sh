# shellcheck shell=sh
check "total multiplies" "$(total 250 4)" 1000
check "a discount is a percentage" "$(discounted 2000 10)" 1800
check "small orders pay shipping" "$(shipping 1200)" 495
check "shipping is free from 50.00" "$(shipping 5000)" 0
