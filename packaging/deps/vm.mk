# Guests for tests/vm: Debian's kernels, an arm64 root, and the arm64 build. All is unpacked under
# build/vm. So is the cross GCC for test programs, whose package conflicts with gcc-multilib.

TEST_PACKAGES += qemu-system-x86 qemu-system-arm busybox-static cpio binutils-aarch64-linux-gnu

VM := build/vm
ARM64_ROOT := $(VM)/arm64/root
ARM64_GCC := $(VM)/aarch64-linux-gnu-gcc
ARM64_CC = $(CLANG) --target=aarch64-linux-gnu --sysroot=$(CURDIR)/$(ARM64_ROOT)
TEST_TOOLS += $(if $(filter x86_64,$(ARCH)),$(VM)/6.1-amd64/vmlinuz $(VM)/6.1-arm64/vmlinuz)

# Those that a kernel has built in are simply not found.
VM_MODULES := virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs \
	fscache 9pnet 9pnet_virtio 9p overlay
ARM64_PACKAGES = $(filter %-dev,$(BUILD_PACKAGES)) libgcc-12-dev musl-dev busybox-static \
	coreutils util-linux python3 libpython3-dev libc6-dbg systemd dash grep nodejs

# Options that give apt the packages of architecture $1, as on a machine with nothing installed.
apt_for = -qq -oAPT::Architecture=$1 -oAPT::Architectures=$1 -oAPT::Sandbox::User=root \
	-oDir::State=$(CURDIR)/$(VM)/$1/apt -oDir::State::status=/dev/null \
	-oDir::Cache=$(CURDIR)/$(VM)/$1/apt

$(VM)/%/apt/updated: | $(DEPS_FIRST)
	$(Q)mkdir -p $(@D)/lists/partial $(@D)/archives/partial
	$(Q)apt-get $(call apt_for,$*) update
	$(Q)touch $@

# The stem is a version. The metapackage of Debian 12's own kernel has no version in its name.
define unpack_kernel
	$(Q)rm -rf $(@D) && mkdir -p $(@D)
	$(Q)cd $(@D) && apt-get $(call apt_for,$1) download $$(apt-cache $(call apt_for,$1) depends \
		linux-image-$(subst 6.1-,,$*-$1) | sed -n 's/.*Depends: //p')
	$(Q)cd $(@D) && dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards --transform='s|.*/||' \
		'*/vmlinuz-*' '*/kernel/drivers/virtio/*' '*/kernel/fs/*' '*/kernel/net/9p/*'
	$(Q)cd $(@D) && mkdir modules && for name in $(VM_MODULES); do \
		if [ -f $$name.ko.xz ]; then unxz $$name.ko.xz; fi; \
		if [ -f $$name.ko ]; then mv $$name.ko modules/ && echo $$name >>modules/order; fi; done
	$(Q)cd $(@D) && find . -maxdepth 1 -mindepth 1 ! -name 'vmlinuz-*' ! -name modules -delete
endef

# 6.1 is packed with xz, which a guest takes seconds to undo. QEMU also boots the ELF file inside.
UNPACK_BZIMAGE = $(PYTHON) -c 'import lzma, sys; image = sys.stdin.buffer.read(); \
	sys.stdout.buffer.write(lzma.LZMADecompressor().decompress(image[image.index(b"\xfd7zXZ"):]))'

$(VM)/%-amd64/vmlinuz: | $(VM)/amd64/apt/updated
	$(call unpack_kernel,amd64)
	$(Q)cat $(@D)/vmlinuz-* | $(if $(filter 6.1,$*),$(UNPACK_BZIMAGE),cat) >$@

$(VM)/%-arm64/vmlinuz: | $(VM)/arm64/apt/updated
	$(call unpack_kernel,arm64)
	$(Q)mv $(@D)/vmlinuz-* $@

# Its name changes with the list, so that a new dependency unpacks the root again.
ARM64_UNPACKED = $(ARM64_ROOT)/unpacked-$(firstword $(shell echo $(ARM64_PACKAGES) | cksum))

$(ARM64_UNPACKED): | $(VM)/arm64/apt/updated
	$(Q)rm -rf $(@D) && mkdir -p $(addprefix $(@D)/usr/,bin sbin lib)
	$(Q)ln -s usr/bin usr/sbin usr/lib $(@D)
	$(Q)apt-get $(call apt_for,arm64) install -y --download-only --no-install-recommends \
		$(ARM64_PACKAGES)
	$(Q)for package in $(VM)/arm64/apt/archives/*.deb; do \
		dpkg-deb --fsys-tarfile $$package | tar -x --keep-directory-symlink -C $(@D) || exit; done
	$(Q)sed -i 's|/usr/|'"$$(realpath $(@D))"'&|g' $(@D)/usr/lib/aarch64-linux-musl/musl-gcc.specs
	$(Q)find $(@D)/usr/lib -lname '/*' | while read -r link; do \
		ln -sfnr $(@D)$$(readlink $$link) $$link; done
	$(Q)touch $@

$(ARM64_GCC): | $(VM)/amd64/apt/updated
	$(Q)rm -rf $(VM)/cross && mkdir -p $(VM)/cross
	$(Q)cd $(VM)/cross && apt-get $(call apt_for,amd64) download cpp-12-aarch64-linux-gnu \
		gcc-12-aarch64-linux-gnu libgcc-12-dev-arm64-cross && \
		for package in *.deb; do dpkg-deb -x $$package . && rm $$package || exit; done
	$(Q)ln -s /usr/aarch64-linux-gnu/bin/* /usr/bin/ld.mold $(VM)/cross
	$(Q)ln -s /usr/bin/ld.lld-22 $(VM)/cross/ld.lld
	$(Q)printf '#!/bin/sh\nexec %s/usr/bin/aarch64-linux-gnu-gcc-12 -B%s --sysroot=%s "$$@"\n' \
		$(addprefix $(CURDIR)/,$(VM)/cross $(VM)/cross $(ARM64_ROOT)) >$@
	$(Q)chmod +x $@

.PHONY: arm64 test-vm
arm64: $(ARM64_GCC) $(ARM64_UNPACKED)
	$(Q)$(MAKE) CC='$(ARM64_CC)' LDFLAGS=-fuse-ld=lld ARCH=aarch64 BUILD=build/arm64 SANITIZE= all

test: $(if $(filter x86_64,$(ARCH)),arm64)

test-vm: $(BUILD)/unspool arm64 | $(DEPS_FIRST)
	ALL_KERNELS=1 $(PYTHON) -m pytest tests/vm $(PYTEST_FLAGS)
