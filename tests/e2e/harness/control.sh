#!/bin/bash
# The control plane, DNS and a MooseFS file server of a cluster of plain processes, with no link to the outside.
# It starts three nodes on its own network. sealed.py starts it.
source "$(dirname "$0")/namespace.sh"
cd "$state"
hostname control
echo "nameserver 127.0.0.1" > resolv.conf
mount --bind resolv.conf /etc/resolv.conf
ip link add lan address 02:00:00:00:00:01 type bridge
ip addr add $control/24 dev lan
ip link set lan up
daemon etcd --data-dir /run/etcd

mkdir -p volume/master volume/server volume/chunks
printf 'MFSM NEW' > volume/master/metadata.mfs
echo "$control/24 / rw,alldirs,admin,maproot=0:0" > volume/exports
echo "$state/volume/chunks" > volume/disks
for part in master server; do
    cat > volume/$part.cfg <<END
WORKING_USER = root
WORKING_GROUP = root
NICE_LEVEL = 0
DISABLE_OOM_KILLER = 0
DATA_PATH = $state/volume/$part
EXPORTS_FILENAME = $state/volume/exports
HDD_CONF_FILENAME = $state/volume/disks
HDD_TEST_SPEED = 0
MASTER_HOST = $control
MASTER_RECONNECTION_DELAY = 1
END
done
daemon mfsmaster -f -c "$state/volume/master.cfg"
daemon mfschunkserver -f -c "$state/volume/server.cfg"

openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=tfleet-test \
    -addext "subjectAltName=IP:127.0.0.1,IP:$control,IP:10.96.0.1" 2> /dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" > tokens.csv
cat > kubeconfig <<END
apiVersion: v1
kind: Config
current-context: sealed
clusters: [{name: sealed, cluster: {server: "https://$control:6443", certificate-authority: "$state/cert.pem"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: sealed, context: {cluster: sealed, user: admin}}]
END
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $control \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv \
    --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file key.pem --service-account-signing-key-file key.pem \
    --kubelet-preferred-address-types InternalIP
until kubectl get --raw /readyz > /dev/null 2>&1; do sleep 0.5; done

daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file cert.pem --service-account-private-key-file key.pem --flex-volume-plugin-dir /run/flex \
    --pvclaimbinder-sync-period 1s --horizontal-pod-autoscaler-sync-period 5s
daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
cat > Corefile <<END
cluster.local in-addr.arpa {
    bind $control
    kubernetes cluster.local in-addr.arpa {
        kubeconfig $state/kubeconfig sealed
    }
}
. {
    bind $control
    template ANY ANY {
        rcode NXDOMAIN
    }
}
END
daemon coredns -conf Corefile

mount_store
chmod 777 /var/lib/tfleet-store

# A kubelet removes the cgroups of pods that it does not know, so each node gets a root of its own.
enter_cgroup() {
    for procs in /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/*/tasks; do
        [ -e "$procs" ] || continue
        parent=$(dirname "$procs")
        mkdir "$parent/$1"
        for name in cpuset.cpus cpuset.mems; do
            [ ! -e "$parent/$1/$name" ] || cat "$parent/$name" > "$parent/$1/$name"
        done
        echo 0 > "$parent/$1/cgroup.procs"
    done
}
for number in 1 2 3; do
    (
        enter_cgroup node$number
        exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
            bash "$here/node.sh" "$@" $number
    ) &
    while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/1/ns/net)" ]; do sleep 0.1; done
    ip link add node$number type veth peer name eth0 netns $!
    ip link set node$number master lan up
    ip route add 10.200.$number.0/24 via 10.199.0.1$number
done

until kubectl wait --for=condition=Ready node/node{1,2,3} > /dev/null 2>&1; do sleep 0.5; done
touch ready
# The test run holds our input open, so even if it is killed the cluster ends with it.
read -r || true
