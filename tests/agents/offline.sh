#!/bin/sh
# Runs a command with loopback networking only and an environment that holds only PATH, because
# real agents call home. It has its own PID namespace, so whatever it starts ends when it ends.
set -eu
[ "$(id -u)" = 0 ] || as_root=--map-root-user
isolate="unshare ${as_root:-} --net --pid --fork --kill-child --mount-proc"
PATH=$PATH:/usr/sbin:/sbin
if ! $isolate ip link set lo up; then
    echo "Cannot isolate the agents. This needs Linux, unshare, ip, and root or user namespaces." >&2
    exit 1
fi
# The shell stays as process 1, to reap orphans.
exec $isolate sh -c 'ip link set lo up && env -i "$@"; exit $?' sh \
    PATH=/usr/local/bin:/usr/bin:/bin PYTHONDONTWRITEBYTECODE=1 "$@"
