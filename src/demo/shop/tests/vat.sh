# shellcheck shell=sh
check "VAT is 19%" "$(with_vat 1000)" 1190
check "VAT rounds up" "$(with_vat 1999)" 2379
check "half a cent rounds up" "$(with_vat 250)" 298
