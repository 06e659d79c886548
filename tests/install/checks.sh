# shellcheck shell=bash
# Sourced by the scripts that scripts/check-install runs in a throwaway root.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"

[[ -e /etc/profiler-throwaway-root ]] ||
    die "this would rewrite the system's configuration: run scripts/check-install"

export DEBIAN_FRONTEND=noninteractive
version=$(sed -n 's/^#define PROF_VERSION "\(.*\)"/\1/p' core/profiler.h)
declare -A profiler=([nginx]=localhost:6060/profiler [httpd]=localhost:6061/profiler)
# A caller and a callee that every busy server runs.
declare -A functions=(
    [nginx]="ngx_process_events_and_timers ngx_http_core_run_phases"
    [httpd]="ap_run_process_connection ap_invoke_handler"
)

quietly() {
    "$@" >/tmp/output 2>&1 || die "'$*' failed: $(tail -n 30 /tmp/output)"
}

apt_get() {
    quietly apt-get --yes --no-install-recommends "$@"
}

# refused TEXT COMMAND...: the command must fail, and say TEXT.
refused() {
    ! "${@:2}" >/tmp/output 2>&1 || die "'${*:2}' did not fail"
    grep -F -- "$1" /tmp/output || die "'${*:2}' did not say '$1': $(tail /tmp/output)"
}

# offline FUNCTION [ARGUMENT...]: in a network that is only loopback, since Debian's configurations
# listen on every address. The servers that it starts end with it.
offline() {
    unshare --net --pid --mount-proc --kill-child bash -c "set -euo pipefail
        $(declare -p version profiler functions && declare -f)
        ip link set lo up
        \"\$@\"
        exit" "$0" "$@"
}

get() {
    curl --silent --show-error --fail --noproxy '*' --max-time 60 --retry 20 --retry-delay 1 \
        --retry-connrefused "$@"
}

# has_names SERVER FILE
has_names() {
    local function
    grep -q '</svg>' "$2" || die "$2 is not a whole SVG"
    for function in ${functions[$1]}; do
        grep -q "<title>$function\b" "$2" || die "the flame graph of $1 lacks $function"
    done
    echo "$1: a flame graph of $(grep -o '<title>' "$2" | wc -l) frames, with ${functions[$1]}"
}

# profiles SERVER: it serves pages on port 80, and the profiler as examples/ sets it up.
profiles() {
    local url=${profiler[$1]} answer
    answer=$(get --include "$url/status")
    grep -q "\"version\":\s*\"$version\"" <<<"$answer" || die "$1 does not report $version"
    ! grep -i '^server:.*profiler' <<<"$answer" || die "$1 names the profiler in its Server header"
    [[ $(ss -Hltn "sport = ${url//[^0-9]/}" | awk '{ print $4 }') == 127.0.0.1:+([0-9]) ]] ||
        die "the example of $1 listens beyond loopback"

    get --output /dev/null localhost/
    wrk --threads 1 --connections 4 --duration 60 --header 'Accept-Encoding: gzip' \
        http://127.0.0.1:80/ >/dev/null &
    get --output "/tmp/$1.svg" "$url/profile?seconds=8&format=svg"
    kill $!
    has_names "$1" "/tmp/$1.svg"
}

# Debian's own servers, with its configuration.
start() {
    rm -f /run/nginx.pid /run/apache2/apache2.pid
    case $1 in
    nginx) quietly /usr/sbin/nginx ;; # a binary upgrade does not search PATH
    httpd) quietly apache2ctl start ;;
    esac
}
