#!/bin/bash
# The first process of a lab node. The host shares this node's settings at /lab, and the kernel
# command line sets NODE, NODE_ADDRESS, RAIL_ADDRESSES, ROUTER and VARIANT.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
case $VARIANT in
  exclusive) modprobe ib_core netns_mode=0 ;;
  old-runtime) PATH=/usr/bin:$PATH ;;
esac

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /lab /layers /var/log/lab
mount -t tmpfs tmpfs /dev/shm
mount --make-rshared /
modprobe -a 9p 9pnet_virtio virtio_net virtio_console nf_tables nf_conntrack overlay bridge veth rdma_rxe ib_uverbs ib_umad rdma_ucm
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 lab /lab
mount -o ro /dev/vdb /layers

# QEMU forgets its address translations at each switch of process, so let each one run for longer.
chrt --batch --pid 0 $$
mount -t debugfs debugfs /sys/kernel/debug
echo 30000000 >/sys/kernel/debug/sched/base_slice_ns

hostname "$NODE"
echo "127.0.0.1 localhost $NODE" >/etc/hosts
: >/etc/resolv.conf
cat /proc/sys/kernel/random/uuid >/etc/machine-id
sysctl -q net.ipv4.ip_forward=1

ip link set lo up
ip address add "$NODE_ADDRESS" dev eth0
ip link set eth0 up
ip route add default via "$ROUTER"

rail=0
for address in ${RAIL_ADDRESSES//,/ }; do
  ip link set "eth$((rail + 1))" name "rail$rail"
  ip address add "$address" dev "rail$rail"
  # Larger packets mean fewer of them to emulate.
  ip link set "rail$rail" mtu 9000 up
  rail=$((rail + 1))
done
# A test writes this file to have the verbs nodes numbered otherwise after a reboot.
for rail in $(cat /etc/rail-order 2>/dev/null || seq 0 $((rail - 1))); do
  rdma link add "rxe$rail" type rxe netdev "rail$rail"
done

# keep runs a service again whenever it ends, so that a test can restart it with a signal.
keep() {
  local name=$1
  shift
  while :; do
    "$@" >>"/var/log/lab/$name.log" 2>&1 || true
    sleep 1
  done &
}

# Unless it runs from a sealed memfd, runc 1.1 copies itself into one for each container, and QEMU translates each copy anew.
perl -0777 -e '
  my ($memfd_create, $allow_sealing, $add_seals, $all_seals) = (319, 2, 1033, 15);
  open my $memfd, ">&=", syscall $memfd_create, my $name = "runc", $allow_sealing or die $!;
  syswrite $memfd, <> and fcntl $memfd, $add_seals, $all_seals or die $!;
  unlink "/usr/local/bin/runc";
  symlink "/proc/$$/fd/" . fileno $memfd, "/usr/local/bin/runc" or die $!;
  sleep' /usr/sbin/runc &

keep agent qemu-ga --path "/dev/$(basename /sys/class/virtio-ports/vport*)" --statedir /run --pidfile /run/qemu-ga.pid
# Memory is cheaper than an emulated CPU's time.
export GOGC=400
keep containerd containerd --config /lab/containerd.toml
until [[ -S /run/containerd/containerd.sock ]] && ctr --namespace k8s.io images import --local /lab/images.tar; do sleep 1; done
# The imported layers are placeholders. The host has unpacked their files.
for placeholder in /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs/lab-layer.*; do
  mount --bind "/layers/${placeholder##*.}" "${placeholder%/*}"
done
keep kubelet kubelet --config /lab/kubelet.json --kubeconfig /lab/kubeconfig \
  --housekeeping-interval 60s --node-labels "fabric-dra.io/lab=true,fabric-dra.io/lab-variant=$VARIANT"
# Masquerading brings a reply from a Pod on the same bridge back through the node.
keep kube-proxy kube-proxy --kubeconfig /lab/kube-proxy.kubeconfig --proxy-mode nftables --masquerade-all \
  --conntrack-max-per-core 0 --nodeport-addresses primary
wait
