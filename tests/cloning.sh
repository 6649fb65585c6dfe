#!/bin/sh
# Runs the test of shared disk blocks on an XFS image of its own. It needs root and xfsprogs.
set -eu
cd "$(dirname "$0")/.."
if ! grep -qw xfs /proc/filesystems && ! modprobe xfs; then
    echo "This kernel has no XFS, so cloning is not tested." >&2
    exit 0
fi
scratch=$(mktemp -d)
trap 'umount -l "$scratch/disk" || true; rm -rf "$scratch"' EXIT
mkdir "$scratch/disk"
truncate -s 512M "$scratch/image"
/usr/sbin/mkfs.xfs -q "$scratch/image"
mount -o loop "$scratch/image" "$scratch/disk"
TMPDIR=$scratch/disk cargo test --locked --test suite can_clone -- --ignored
