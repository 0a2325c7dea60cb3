#!/busybox sh
# A guest's first process: makes the host's files its root, then starts the job.
# If a step fails, the kernel panics and xtask shows the console.
set -eu

/busybox mkdir -p /bin /proc /host /changes /guest
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin

for module in /module-*; do insmod "$module"; done

share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$share,ro,cache=loose" host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /guest

cd /guest
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mount -t tmpfs -o mode=755 tmpfs run
mkdir -p run/lock run/xtask/exchange
mount -t 9p -o "$share" exchange run/xtask/exchange
cp /busybox run/xtask/
hostname localhost
ip link set lo up

# Not chroot, in which the kernel could not find modprobe and user namespaces are refused.
exec switch_root /guest /run/xtask/busybox sh /run/xtask/exchange/boot.sh
