#!/bin/sh
# check-clean-root.sh SUITE [MIRROR]
#
# In a minimal Debian root made by debootstrap: Debian's own GCC is refused as too old, and the last
# commit builds with clang 22, records and reports. So does its package, in a root that has nothing
# else. Needs root.
set -eu

if [ "$1" != --isolated ]; then
	exec unshare --mount --pid --fork sh "$0" --isolated "$@"
fi
suite=$2
mirror=${3-}
roots=$PWD/build/roots/$suite

# enter ROOT SCRIPT. The mounts end with it, so that removing a root can never reach the host's files.
enter() {
	unshare --mount sh -ec '
		mount --bind "$1" "$1"
		mount -t proc proc "$1/proc"
		mount -t devpts devpts "$1/dev/pts"
		mount --rbind /sys "$1/sys"
		exec chroot "$1" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
			sh -exc "$2"' sh "$roots/$1" "$2"
}

if [ ! -d "$roots/minimal" ]; then
	rm -rf "$roots" && mkdir -p "$roots"
	debootstrap --variant=minbase "$suite" "$roots/new" $mirror >"$roots/debootstrap.log"
	echo force-unsafe-io >"$roots/new/etc/dpkg/dpkg.cfg.d/unsafe-io"
	mv "$roots/new" "$roots/minimal"
fi
for root in source package; do
	rm -rf "${roots:?}/$root"
	cp -a "$roots/minimal" "$roots/$root"
	# Debian 12 has clang 22 in its security archive, which debootstrap does not configure.
	sed -i 'p; s|^deb \([^ ]*\) \([a-z]*\) |deb \1-security \2-security |' \
		"$roots/$root/etc/apt/sources.list"
done

mkdir "$roots/source/unspool"
git archive HEAD | tar -x -C "$roots/source/unspool"
enter source '
	apt-get update -qq
	apt-get install -y -qq make >/dev/null
	cd unspool
	make deps demo 2>&1 | grep "unspool needs GCC 16 or clang 22"
	make WERROR=1 CC=clang-22 demo >demo.log
	tail -n 20 demo.log
	build/unspool report --callers=toplev::main | grep -w main
	make WERROR=1 CC=clang-22 deps deb >deb.log'

cp "$roots"/source/unspool/build/*.deb "$roots/package/unspool.deb"
enter package '
	apt-get update -qq
	apt-get install -y -qq --no-install-recommends ./unspool.deb >/dev/null
	unspool --version
	unspool record --wall -- sh -c "head -c 100M /dev/zero | sha256sum"
	unspool report --tree -n 0 | grep -m 1 __libc_start_main
	apt-get purge -y -qq unspool >/dev/null
	test ! -e /usr/bin/unspool'

rm -rf "${roots:?}/source" "${roots:?}/package"
echo "$suite: the build and the package each record and report"
