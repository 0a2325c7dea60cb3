# PID 1, now on the host's files. Runs the job itself, or has systemd run it.
set -eu
exchange=/run/xtask/exchange
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

# The programs of another architecture.
if [ -e $exchange/usr ]; then
    /run/xtask/busybox mount --bind "$(/run/xtask/busybox cat $exchange/usr)" /usr
fi

mkdir -p /lib/modules
mount -t tmpfs tmpfs /lib/modules
ln -s "$(cat $exchange/modules)" "/lib/modules/$(uname -r)"
# These would make systemd and pgchaos take the guest for a container.
rm -f /.dockerenv /run/.containerenv

if [ ! -e $exchange/systemd ]; then
    # As a child, so that PID 1 stays free to reap orphans.
    /run/xtask/busybox sh $exchange/job.sh
    exit
fi

# Hide what the host has enabled: its services, its disks, and the cleaning of /tmp.
: >/etc/fstab
for folder in /etc/systemd/system /lib/systemd/system-generators /lib/systemd/system/*.target.wants; do
    if [ -d "$folder" ]; then mount -t tmpfs -o mode=755 tmpfs "$folder"; fi
done
cat >/etc/systemd/system/xtask-job.service <<UNIT
[Unit]
Wants=dbus.socket systemd-journald.service
After=dbus.socket systemd-journald.service
FailureAction=poweroff-immediate

[Service]
ExecStart=/run/xtask/busybox sh $exchange/job.sh
StandardOutput=tty
TTYPath=/dev/console
UNIT
exec /lib/systemd/systemd --unit=xtask-job.service
