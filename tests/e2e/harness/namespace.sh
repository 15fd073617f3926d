# What control.sh and node.sh share. Each is process 1 of fresh namespaces, so its death ends all it started.
[ $$ = 1 ] || { echo "This runs only as process 1 of new namespaces." >&2; exit 2; }
set -eu
here=$(dirname "$0") cache=$1 state=$2 logs=$3 sandbox=$4 control=10.199.0.1
export KUBECONFIG=$state/kubeconfig

daemon() { "$@" > "$logs/$(hostname)-$1.log" 2>&1 & }

for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs $folder; done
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
ip link set lo up

mount_store() {
    mkdir /var/lib/tfleet-store
    daemon mfsmount /var/lib/tfleet-store -f -H $control -o mfsnice=0,mfsallowoomkiller,allow_other
    until mountpoint -q /var/lib/tfleet-store; do sleep 0.2; done
}
