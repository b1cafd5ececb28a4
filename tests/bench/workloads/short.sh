#!/bin/sh
# 1,200 short coreutils processes.
text=/usr/share/common-licenses/GPL-3
for _ in $(seq 200); do
	ls -l /usr/bin
	sort $text
	sha256sum /usr/bin/ls /usr/bin/sort
	wc $text
	od -c $text
	date
done >/dev/null
