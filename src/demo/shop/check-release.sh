if [ ! -f CHANGELOG.md ]; then
    echo "error: CHANGELOG.md is missing"
    exit 1
fi
echo "Ready to release."
