#!/usr/bin/env bash
# up.sh COMMAND…
# Runs the command beside a real Kubernetes cluster of one node, which lives in namespaces of its own, reaches no
# network, and ends with the command. Needs root, apt and micromamba.
#
# The command gets an administrator's KUBECONFIG and these:
#   CLUSTER_IMAGE     an image with $FOREDECK_BINARY. It takes git and the rest from the node's /usr, which pods must mount.
#   CLUSTER_GATEWAY   the address at which pods reach the command.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-cluster
: "${FOREDECK_BINARY:?Set it to the program that is to run in the pods.}"

install() {
    mkdir -p "$cache"
    [ -x "$cache/env/bin/kubelet" ] || micromamba create --yes --quiet --prefix "$cache/env" --override-channels \
        --channel conda-forge etcd kubernetes-{client,node,server}=1.34
    [ ! -x "$cache/root/usr/bin/containerd" ] || return 0
    # Installing these would start a service on the machine.
    apt-get update -qq
    (cd "$cache" && apt-get download -qq busybox-static containerd containernetworking-plugins runc)
    find "$cache" -maxdepth 1 -name '*.deb' -exec dpkg --extract {} "$cache/root" ';'
}

if [ "$$" != 1 ]; then
    install
    work=$(mktemp -d /var/tmp/foredeck-cluster-XXXXXX)
    trap 'rm -rf --one-file-system "$work"; find /sys/fs/cgroup -depth -type d -path "*/k8s.io*" -delete 2> /dev/null || true' EXIT
    unshare --net --mount --pid --fork --kill-child --mount-proc env -i HOME="$work" XDG_CACHE_HOME="$(dirname "$cache")" \
        PATH="$cache/env/bin:$cache/root/usr/bin:$cache/root/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin" \
        FOREDECK_BINARY="$(realpath "$FOREDECK_BINARY")" PYTHONDONTWRITEBYTECODE=1 bash "$0" "$@"
    exit
fi

export KUBECONFIG=$HOME/admin.yaml CLUSTER_IMAGE=localhost/foredeck:test CLUSTER_GATEWAY=10.88.0.1

retry() {
    local deadline=$((SECONDS + 180))
    until "$@" > "$HOME/last-try" 2>&1; do
        if [ "$SECONDS" -gt "$deadline" ]; then
            echo "The cluster did not start. This kept failing: $*" >&2
            tail -n 20 "$HOME/last-try" /var/log/*.log >&2
            exit 1
        fi
        sleep 1
    done
}

serve() {
    "$@" > "/var/log/$1.log" 2>&1 &
}

isolate() {
    mount --make-rshared /
    mount -t tmpfs run /run
    for folder in lib log; do
        mkdir "$folder" && mount --bind "$folder" "/var/$folder"
    done
    # The kubelet sets these unless it finds them set, and they belong to the whole machine.
    while read -r setting value; do
        echo "$value" > "${setting//\//-}"
        mount --bind "${setting//\//-}" "/proc/sys/$setting"
    done <<< "kernel/keys/root_maxbytes 25000000
kernel/keys/root_maxkeys 1000000
kernel/panic 10
kernel/panic_on_oops 1
vm/overcommit_memory 1
vm/panic_on_oom 0"
    ip -batch - <<< "link set lo up
link add name pods up type bridge
address add $CLUSTER_GATEWAY/24 dev pods"
}

start_control_plane() {
    openssl genrsa -out signing.key 2048 2> /dev/null
    echo 'admin-token,admin,admin,system:masters' > tokens.csv
    cat > "$KUBECONFIG" << END
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: admin-token}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
END
    serve etcd --data-dir=etcd --unsafe-no-fsync
    serve kube-apiserver --authorization-mode=RBAC --token-auth-file=tokens.csv --etcd-servers=http://127.0.0.1:2379 \
        --bind-address=127.0.0.1 --advertise-address="$CLUSTER_GATEWAY" --cert-dir=certificates \
        --service-account-{key-file,signing-key-file}=signing.key --service-account-issuer=https://localhost \
        --service-cluster-ip-range=10.89.0.0/24 --endpoint-reconciler-type=none --kubelet-preferred-address-types=InternalIP
    retry kubectl get --raw /readyz
    serve kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
    serve kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
        --controllers=resourcequota,serviceaccount,nodelifecycle
}

# As `docker save` would write it.
import_image() {
    local name=$1 folder=$2 command=$3
    tar --create --file layer.tar --directory "$folder" .
    printf '{"os": "linux", "architecture": "%s", "config": {"Cmd": %s, "Env": ["PATH=/opt/bin:/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
        "$(dpkg --print-architecture)" "$command" "$(sha256sum < layer.tar | head -c 64)" > image.json
    printf '[{"RepoTags": ["%s"], "Config": "image.json", "Layers": ["layer.tar"]}]' "$name" > manifest.json
    tar --create --file image.tar image.json layer.tar manifest.json
    retry ctr --namespace k8s.io images import image.tar
    rm -r layer.tar image.tar "$folder"
}

start_node() {
    mkdir -p network pause/opt/bin image/opt/bin
    printf '{"name": "pods", "cniVersion": "0.4.0", "plugins": [{"type": "bridge", "bridge": "pods",
        "ipam": {"type": "host-local", "subnet": "%s.0/24"}}]}' "${CLUSTER_GATEWAY%.*}" > network/pods.conflist
    cat > containerd.toml << END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:test"
cni.bin_dir = "$cache/root/usr/lib/cni"
cni.conf_dir = "$HOME/network"
END
    serve containerd --config containerd.toml
    cp "$(find "$cache/root" -name busybox -type f -perm -u+x | head -n 1)" pause/opt/bin/sleep
    import_image localhost/pause:test pause '["sleep", "999999"]'
    cp "$FOREDECK_BINARY" image/opt/bin/foredeck
    ln -s usr/{bin,lib,lib64} image
    import_image "$CLUSTER_IMAGE" image '["foredeck"]'
    cat > kubelet.json << END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false,
 "enforceNodeAllocatable": [], "evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100,
 "failSwapOn": false, "makeIPTablesUtilChains": false, "oomScoreAdj": 0, "volumePluginDir": "$HOME/plugins",
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}
END
    serve kubelet --config=kubelet.json --kubeconfig="$KUBECONFIG" --hostname-override=node --node-ip="$CLUSTER_GATEWAY"
    retry kubectl wait node/node --for=condition=Ready --timeout=1s
}

cd "$HOME"
isolate
start_control_plane
start_node
cd "$OLDPWD"
# Not `exec`: this shell is process 1, and reaps the orphans.
"$@"
