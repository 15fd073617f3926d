#!/bin/bash
# Two User-Mode Linux guests that mount one NFS 4.1 export with the default options, and run a program.
# They bring Linux's own NFS client, which the host's kernel need not have. There is no link to the outside.
[ $$ = 1 ] || { echo "This runs only as process 1 of new namespaces." >&2; exit 2; }
set -eu
debs=$1 state=$2 logs=$3 python=$4 program=$5 server=10.198.0.1
cd "$state"
mkdir export mount
for folder in /run /var/lib /var/log /dev/shm; do mount -t tmpfs tmpfs $folder; done
mkdir -p /var/lib/nfs/ganesha
echo "nameserver 127.0.0.1" > resolv.conf
mount --bind resolv.conf /etc/resolv.conf
hostname localhost
ip link set lo up
ip link add lan type bridge
ip addr add $server/24 dev lan
ip link set lan up

# The lease is how long a dead client keeps its locks. It is short, so that the test is.
cat > ganesha.conf <<END
NFS_CORE_PARAM {
    Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
    Plugins_Dir = "$(dirname "$(find "$debs" -name libfsalvfs.so)")";
}
NFSV4 { Lease_Lifetime = 30; Graceless = true; UseGetpwnam = true; Only_Numeric_Owners = true; DomainName = test; }
NFS_KRB5 { Active_krb5 = false; }
EXPORT {
    Export_Id = 1; Path = $state/export; Pseudo = /store; Protocols = 4;
    Access_Type = RW; Squash = No_Root_Squash; SecType = sys; FSAL { Name = VFS; }
}
END
LD_LIBRARY_PATH=$(dirname "$(find "$debs" -name 'libganesha_nfsd.so.*' | head -1)") \
    ganesha.nfsd -F -f ganesha.conf -L "$logs/ganesha.log" -p /run/ganesha.pid &

for number in 1 2; do
    ip tuntap add tap$number mode tap
    ip link set tap$number master lan up
    cat > init$number <<END
#!/bin/bash
export PATH=$PATH HOME=/run PYTHONDONTWRITEBYTECODE=1
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
hostname guest$number
for module in sunrpc grace netfs fscache lockd nfs dns_resolver nfsv4; do
    find $debs/usr/lib/uml -name \$module.ko -exec $debs/bin/busybox insmod {} ';'
done
ip link set lo up
ip addr add $server$number/24 dev vec0
ip link set vec0 up
until $debs/bin/busybox mount -t nfs4 -o vers=4.1,addr=$server,clientaddr=$server$number $server:/store $state/mount; do sleep 1; done
$python -u $program $number $state/mount ${server}2
echo "guest ended"
sleep infinity
END
    chmod +x init$number
    # Without gro=1, a guest's network stalls for minutes.
    TMPDIR=/dev/shm linux.uml mem=700M rootfstype=hostfs rootflags=/ ro init="$state/init$number" quiet \
        con=null con0=null,fd:1 vec0:transport=tap,ifname=tap$number,gro=1,mac=02:00:00:00:02:0$number \
        < /dev/null 2>&1 | cat > "$logs/guest$number.log" &
done
read -r || true
