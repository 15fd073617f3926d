#!/bin/bash
# A one-node Kubernetes cluster of plain processes, with no link to the outside.
# It is process 1 of fresh namespaces, so its death ends every daemon, pod and mount. sealed.py starts it.
[ $$ = 1 ] || { echo "This runs only as process 1 of new namespaces." >&2; exit 2; }
set -eu
cache=$1 state=$2 logs=$3 sandbox=$4 ip=10.200.0.1
cd "$state"
export KUBECONFIG=$state/kubeconfig
hostname node
daemon() { "$@" > "$logs/$1.log" 2>&1 & }

for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs $folder; done
mkdir /var/log/pods /var/lib/tfleet-store
mount --bind store /var/lib/tfleet-store
mount -t sysfs sysfs /sys
if grep -qv '^0::' /proc/self/cgroup; then
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r _ controllers _; do
        [ -n "$controllers" ] || continue
        folder=/sys/fs/cgroup/${controllers#name=}
        mkdir "$folder"
        mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
    done < /proc/self/cgroup
else
    # Version 2 hands controllers down only from a group that has no processes of its own.
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/daemons
    echo 1 > /sys/fs/cgroup/daemons/cgroup.procs
    sed 's/[a-z_]*/+&/g' /sys/fs/cgroup/cgroup.controllers > /sys/fs/cgroup/cgroup.subtree_control
fi
# The kubelet would set these for the whole machine, so it gets stand-ins that already hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    stand_in=$(mktemp -p /run)
    echo "${setting#*=}" > "$stand_in"
    mount --bind "$stand_in" "/proc/sys/${setting%=*}"
done
echo "nameserver 127.0.0.1" > resolv.conf
mount --bind resolv.conf /etc/resolv.conf
mount --make-rshared /

ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip addr add $ip/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/24 dev cni0
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables
mkdir cni
cat > cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.200.0.0/24", "dataDir": "/run/ipam", "routes": [{"dst": "10.96.0.0/24"}]}
}]}
END

cat > containerd.toml <<END
version = 2
root = "$cache/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$sandbox"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$cache/debs/usr/lib/cni"
conf_dir = "$state/cni"
END
daemon containerd --config containerd.toml
daemon etcd --data-dir /run/etcd

openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=tfleet-test \
    -addext "subjectAltName=IP:127.0.0.1,IP:$ip,IP:10.96.0.1" 2> /dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" > tokens.csv
cat > kubeconfig <<END
apiVersion: v1
kind: Config
current-context: sealed
clusters: [{name: sealed, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$state/cert.pem"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: sealed, context: {cluster: sealed, user: admin}}]
END
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $ip \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file key.pem --service-account-signing-key-file key.pem \
    --kubelet-preferred-address-types InternalIP
until kubectl get --raw /readyz > /dev/null 2>&1; do sleep 0.5; done

daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file cert.pem --service-account-private-key-file key.pem --flex-volume-plugin-dir /run/flex \
    --pvclaimbinder-sync-period 1s --horizontal-pod-autoscaler-sync-period 2s
daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
# An anonymous kubelet is safe only because nothing outside can reach it.
cat > kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [$ip]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: /run/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
nodeStatusUpdateFrequency: 2s
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
END
daemon kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$state/kubelet" --cert-dir "$state/pki" --node-ip $ip
daemon kube-proxy --kubeconfig kubeconfig --cluster-cidr 10.200.0.0/24 --conntrack-max-per-core 0 --oom-score-adj 0
cat > Corefile <<END
cluster.local in-addr.arpa {
    bind $ip
    kubernetes cluster.local in-addr.arpa {
        kubeconfig $state/kubeconfig sealed
    }
}
. {
    bind $ip
    template ANY ANY {
        rcode NXDOMAIN
    }
}
END
daemon coredns -conf Corefile

until kubectl wait --for=condition=Ready node/node > /dev/null 2>&1; do sleep 0.5; done
touch ready
# The test run holds our input open, so even if it is killed the cluster ends with it.
read -r || true
