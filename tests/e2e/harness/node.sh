#!/bin/bash
# One node, with its own network, container runtime and client of the network volume. control.sh starts it.
source "$(dirname "$0")/namespace.sh"
number=$5 ip=10.199.0.1$5
hostname node$number
cd "$state/node$number"
mkdir /var/log/pods
# The kubelet would set these for the whole machine, so it gets stand-ins that already hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    stand_in=$(mktemp -p /run)
    echo "${setting#*=}" > "$stand_in"
    mount --bind "$stand_in" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

until ip link set eth0 up 2> /dev/null; do sleep 0.1; done
ip addr add $ip/24 dev eth0
ip route add 10.96.0.0/24 dev eth0
for other in 1 2 3; do
    [ $other = $number ] || ip route add 10.200.$other.0/24 via 10.199.0.1$other
done
ip link add cni0 address 02:00:00:00:01:0$number type bridge
ip addr add 10.200.$number.1/24 dev cni0
ip link set cni0 up
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables
mkdir cni
cat > cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.200.$number.0/24", "dataDir": "/run/ipam",
    "routes": [{"dst": "10.96.0.0/24"}, {"dst": "10.199.0.0/24"}, {"dst": "10.200.0.0/16"}]}
}]}
END

cat > containerd.toml <<END
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$sandbox"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$cache/debs/usr/lib/cni"
conf_dir = "$PWD/cni"
END
daemon containerd --config containerd.toml
mount_store

# An anonymous kubelet is safe only because nothing outside can reach it.
cat > kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [$control]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: /run/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
END
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
daemon kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --root-dir "$PWD/kubelet" --cert-dir "$PWD/pki" --node-ip $ip
daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.200.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0
wait
