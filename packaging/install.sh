#!/bin/sh
# Installs rove as a service of systemd or OpenRC. It takes the variables and arguments of k3s's script.
#
#   sh dist/install.sh [server|agent] [FLAGS]
#   curl -fsS URL/install.sh | INSTALL_ROVE_FROM=URL K3S_URL=https://s1:6443 K3S_TOKEN=SECRET sh -
#
# INSTALL_ROVE_FROM is the folder or the URL of what "make dist" made; by default, the folder of this script.
set -euf

bin=/usr/local/bin
# The settings that are secret, and the variables of k3s that rove reads by itself.
secrets='token agent-token datastore-endpoint vpn-auth etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token etcd-s3-proxy'
understood='K3S_URL K3S_TOKEN K3S_TOKEN_FILE K3S_AGENT_TOKEN K3S_AGENT_TOKEN_FILE K3S_CLUSTER_INIT K3S_CONFIG_FILE
	K3S_DATASTORE_ENDPOINT K3S_DATASTORE_ENDPOINT_FILE K3S_DATASTORE_CAFILE K3S_DATASTORE_CERTFILE K3S_DATASTORE_KEYFILE
	K3S_VPN_AUTH K3S_VPN_AUTH_FILE K3S_NODE_NAME K3S_RESOLV_CONF K3S_KUBECONFIG_OUTPUT K3S_KUBECONFIG_MODE'

say() { printf ' ✓ %s\n' "$1"; }
warn() { printf ' ! %s\n' "$1" >&2; }

# fail CAUSE REMEDY [STATUS]
fail() {
	printf 'install.sh: %s\n  → %s\n' "$1" "$2" >&2
	exit "${3-1}"
}
refuse() { fail "$1" "$2" 2; }

has() { command -v "$1" >/dev/null 2>&1; }

# among WORD LIST
among() {
	for member in $2; do
		[ "$member" != "$1" ] || return 0
	done
	return 1
}

# quote prints a text as one word of the shell. Only built-in commands have it as an argument, so it may be a secret.
quote() { printf "'%s' " "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

# split prints a command line's words, quoted. It honours quotes, and expands nothing.
split() {
	printf '%s\n' "$1" | awk -v q="'" '
		function put(c) { printf "%s%s", (started ? "" : q), (c == q ? q "\\" q q : c); started = 1 }
		function finish() { if (started) printf "%s ", q; started = 0 }
		{
			for (i = 1; i <= length($0); i++) {
				c = substr($0, i, 1)
				if (inside != "") { if (c == inside) inside = ""; else put(c) }
				else if (c == q || c == "\"") { inside = c; put("") }
				else if (c == " " || c == "\t") finish()
				else if (c != "\\" || i < length($0)) put(c)
			}
			if (inside == "") finish(); else put("\n")
		}
		END { exit inside != "" }'
}

# variables prints the names of those that are set and not empty.
variables() { awk 'BEGIN { for (name in ENVIRON) if (name ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && ENVIRON[name] != "") print name }'; }

# read_variables acts on each variable that k3s's script would, or says why not.
read_variables() {
	for name in $(variables); do
		eval "value=\${$name-}"
		case $name=$value in
		INSTALL_ROVE_FROM=* | INSTALL_K3S_EXEC=*) ;;
		INSTALL_K3S_SKIP_START=true) flags="$flags --no-start" ;;
		INSTALL_K3S_SKIP_ENABLE=true) flags="$flags --no-enable" ;;
		INSTALL_K3S_FORCE_RESTART=true) restart=--restart ;;
		INSTALL_K3S_SKIP_DOWNLOAD=true | INSTALL_K3S_SKIP_DOWNLOAD=binary) download=false ;;
		INSTALL_K3S_BIN_DIR_READ_ONLY=true) download=false read_only=true ;;
		INSTALL_K3S_SYMLINK=skip | INSTALL_K3S_SYMLINK=force) links=$value ;;
		INSTALL_K3S_*=false | INSTALL_K3S_BIN_DIR=$bin | INSTALL_K3S_SYSTEMD_DIR=/etc/systemd/system) ;;
		INSTALL_K3S_BIN_DIR=* | INSTALL_K3S_SYSTEMD_DIR=*)
			refuse "$name: rove installs itself in $bin and /etc/systemd/system" "leave the variable out"
			;;
		INSTALL_K3S_VERSION=* | INSTALL_K3S_COMMIT=* | INSTALL_K3S_PR=* | INSTALL_K3S_ARTIFACT_URL=*)
			refuse "$name names a release of k3s" "leave it out, and point INSTALL_ROVE_FROM at the release of rove that you want"
			;;
		INSTALL_K3S_CHANNEL=* | INSTALL_K3S_CHANNEL_URL=*) warn "$name has no effect: the release is the one at INSTALL_ROVE_FROM" ;;
		INSTALL_K3S_NAME=* | INSTALL_K3S_TYPE=*) warn "$name has no effect: there is one kind of service, and its name is rove" ;;
		INSTALL_K3S_*SELINUX*=* | INSTALL_K3S_SKIP_DOWNLOAD=selinux) warn "$name has no effect: rove has no SELinux policy" ;;
		INSTALL_K3S_*=* | INSTALL_ROVE_*=*) refuse "$name is unknown, or its value is" "see the table in docs/install.md" ;;
		CONTAINERD_*=*) warn "$name is not saved: put what the service needs in /etc/rove/rove.env" ;;
		K3S_CLUSTER_SECRET=*) export K3S_TOKEN="${K3S_TOKEN:-$value}" ;;
		K3S_KUBECONFIG_GROUP=*) export ROVE_WRITE_KUBECONFIG_GROUP="$value" ;;
		# Under its own prefix, rove takes a setting or warns that it has none of that name.
		K3S_*=*) among "$name" "$understood" || export "ROVE_${name#K3S_}=$value" ;;
		esac
	done
	[ -n "$flags" ] || flags=$restart
	[ $read_only = false ] || links=skip
}

# read_arguments finds the role and the flags. Secrets move to variables, which other users cannot see.
read_arguments() {
	case ${1:--} in
	server | agent) role=$1 && shift ;;
	-*) [ -z "${K3S_URL-}" ] || role=agent ;;
	*) refuse "the first argument is neither server, agent nor a flag" "start with server or agent" ;;
	esac
	while [ $# -gt 0 ]; do
		case $1 in
		-t*) setting=token ;;
		--*) setting=$(printf %s "${1%%=*}" | cut -c3- | tr _ -) ;;
		*) setting= ;;
		esac
		if among "$setting" "$secrets"; then
			case $1 in
			-t=* | --*=*) value=${1#*=} ;;
			-t?*) value=${1#-t} ;;
			*)
				[ $# -gt 1 ] || refuse "--$setting has no value" "give one"
				shift
				value=$1
				;;
			esac
			export "ROVE_$(echo "$setting" | tr a-z- A-Z_)=$value"
		else
			flags="$flags $(quote "$1")"
		fi
		shift
	done
}

architecture() {
	case $(uname -m) in
	x86_64 | amd64) echo amd64 ;;
	aarch64 | arm64) echo arm64 ;;
	arm*) fail "rove needs a 64-bit kernel, and this is $(uname -m)" "on a Raspberry Pi 3 or later, install the 64-bit system" ;;
	*) fail "rove is not built for $(uname -m)" "use an amd64 or arm64 machine" ;;
	esac
}

# fetch NAME copies a file of the release to $work.
fetch() {
	case $from in
	http://* | https://*)
		if has curl; then
			curl --fail --silent --show-error --location --output "$work/$1" "$from/$1"
		else
			wget -q -O "$work/$1" "$from/$1"
		fi
		;;
	*) cp "${from#file://}/$1" "$work/$1" ;;
	esac || fail "cannot get $1" "INSTALL_ROVE_FROM is the folder or URL that holds it; a URL needs curl or wget"
}

# unpack_release sets rove to a binary whose checksum is right.
unpack_release() {
	from=${INSTALL_ROVE_FROM-}
	if [ -z "$from" ] && [ -f "$0" ]; then
		from=$(dirname "$0")
	fi
	[ -n "$from" ] || refuse "INSTALL_ROVE_FROM is not set" "set it to the folder or URL that holds SHA256SUMS and rove's binary"
	from=${from%/}
	[ ! -e /usr/bin/rove ] || refuse "a package has installed /usr/bin/rove" "upgrade the package, or use it with INSTALL_K3S_SKIP_DOWNLOAD=true"

	arch=$(architecture)
	work=$(mktemp -d)
	fetch SHA256SUMS
	# shellcheck disable=SC2046 # a hash and a name
	set -- $(grep -E "^[0-9a-f]{64}  rove-[A-Za-z0-9._+~-]+-linux-$arch\\.gz\$" "$work/SHA256SUMS")
	[ $# = 2 ] || fail "SHA256SUMS lists $(($# / 2)) binaries for $arch, and has to list one" "run make dist GOARCH=$arch"
	fetch "$2"
	[ "$(sha256sum <"$work/$2" | cut -d' ' -f1)" = "$1" ] || fail "$2 has the wrong checksum, so nothing was installed" "copy the release again"
	say "$2 has the right checksum"

	# The folder of temporary files is often mounted noexec.
	$sudo mkdir -p $bin
	rove=$($sudo mktemp $bin/.rove.XXXXXX)
	unpacked=$rove
	# shellcheck disable=SC2016 # for that shell
	$sudo sh -c 'gzip -dc >"$0" && chmod 755 "$0"' "$rove" <"$work/$2"
}

find_installed() {
	for rove in /usr/bin/rove $bin/rove; do
		[ ! -x $rove ] || return 0
	done
	fail "the download is to be skipped, and there is no rove in /usr/bin or $bin" "put it there first"
}

# install_service gives root's shell the variables on its input, since sudo would drop them or show them.
install_service() {
	{
		for name in $(variables); do
			case $name in K3S_* | ROVE_* | *_PROXY | *_proxy)
				eval "value=\$$name"
				printf 'export %s=%s\n' "$name" "$(quote "$value")"
				;;
			esac
		done
		printf '%s\n' 'PATH=$PATH:/usr/sbin:/sbin' "exec $rove install $role $flags </dev/null"
	} | $sudo sh -s
}

link_tools() {
	[ $links != skip ] || return 0
	[ "$rove" = /usr/bin/rove ] || rove=$bin/rove
	for tool in kubectl crictl ctr; do
		if [ $links = force ] || { ! has $tool && [ ! -e $bin/$tool ]; }; then
			$sudo ln -sf $rove $bin/$tool
			say "Linked $bin/$tool"
		elif [ "$(readlink $bin/$tool)" != $rove ]; then
			warn "There is a $tool already, so rove's is: rove $tool"
		fi
	done
}

clean_up() {
	[ -z "$work" ] || rm -rf "$work"
	[ -z "$unpacked" ] || $sudo rm -f "$unpacked"
}

main() {
	role=server flags='' restart='' download=true read_only=false links=missing sudo='' work='' unpacked=''
	trap clean_up EXIT
	trap 'exit 1' INT TERM HUP

	read_variables
	words=$(split "${INSTALL_K3S_EXEC-}") || refuse "INSTALL_K3S_EXEC has a quote that is not closed" "close it"
	eval "read_arguments $words \"\$@\""
	if [ "$(id -u)" != 0 ]; then
		has sudo || fail "installing needs root" "run this as root"
		sudo=sudo
	fi
	if [ $download = true ]; then unpack_release; else find_installed; fi
	install_service
	link_tools
}

# Nothing runs until here, so a download that was cut short does nothing.
main "$@"
