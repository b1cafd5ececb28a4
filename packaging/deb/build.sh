#!/bin/sh
# build.sh VERSION STAGE DIRECTORY: makes a package in DIRECTORY of what is installed in
# STAGE/debian/unspool.
set -eu
umask 022

version=$1
directory=$(realpath "$3")
source=$PWD
docs=debian/unspool/usr/share/doc/unspool
cd "$2"

first_comment() {
	sed '\|\*/|q' "/usr/include/$1"
}

mkdir -p "$docs" debian/unspool/DEBIAN
install -m 644 "$source"/docs/* "$docs"
{
	cat "$source/LICENSE" "$source/packaging/deb/copyright"
	for header in libiberty/demangle.h xxhash.h uthash.h; do
		printf '\n%s:\n\n' "$header"
		first_comment "$header"
	done
} >"$docs/copyright"
gzip -9n debian/unspool/usr/share/man/man1/unspool.1
# The symbol table stays, so that unspool can be profiled.
strip --strip-debug debian/unspool/usr/bin/unspool debian/unspool/usr/lib/unspool/*.so

install -m 755 "$source/packaging/deb/postinst" "$source/packaging/deb/prerm" debian/unspool/DEBIAN
(cd debian/unspool && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)

cp "$source/packaging/deb/control" debian/control
maintainer=$(sed -n 's/^Maintainer: //p' debian/control)
printf 'unspool (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s  %s\n' \
	"$version" "$maintainer" "$(date -R)" >debian/changelog
dpkg-shlibdeps debian/unspool/usr/bin/unspool
dpkg-gencontrol -Pdebian/unspool \
	-Vstatic="$(dpkg-query -W -f '${source:Package} (= ${source:Version}), ' \
		libiberty-dev libc++abi-22-dev)"
dpkg-deb --root-owner-group --build debian/unspool "$directory"
