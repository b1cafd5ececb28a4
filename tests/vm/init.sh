#!/busybox sh
# The guests' init: mounts the host's directories, then runs each script that the console names.

/busybox mkdir -p /tools /proc /sys /dev /tmp /usr /etc /run
/busybox --install -s /tools
export PATH=/tools
ln -sf /usr/bin/unshare /usr/bin/node /tools
ln -s usr/bin usr/sbin usr/lib usr/lib32 usr/lib64 /
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmp /tmp
mount -t tracefs trace /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
for name in $(grep -v overlay /modules/order); do
	insmod "/modules/$name.ko"
done
while read -r tag options directory; do
	mkdir -p "$directory"
	mount -t 9p -o "trans=virtio,msize=512000,$options" "$tag" "$directory" || exit
done </shares

# A clock that counts instructions falls behind the host's, which stamps the shared files.
date -s "@$(($(date +%s) + 86400))" >/dev/null
stty -echo
echo "@done 0"
while read -r script; do
	sh -e "$script" </dev/null >/run/stdout 2>/run/stderr
	status=$?
	cp /run/stdout "$script.stdout"
	cp /run/stderr "$script.stderr"
	rm /run/stdout /run/stderr
	echo "@done $status"
done
