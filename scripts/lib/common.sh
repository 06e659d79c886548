# shellcheck shell=bash
# Sourced by every script: strict mode, the project's root as working directory, and messages.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Debian keeps nginx and apache2 in sbin, which a plain user's PATH lacks.
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

say() {
    printf '\n==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# A script's help is the comment at its top.
show_help() {
    sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}"
}

failed_steps=()

# step TITLE COMMAND...: a failure is remembered, so that one run shows all that is wrong.
# Bash ignores `set -e` inside COMMAND: a function must return its own status.
step() {
    local title=$1
    shift
    say "$title"
    "$@" || failed_steps+=("$title")
}

finish_steps() {
    if ((${#failed_steps[@]} > 0)); then
        say "Failed after $SECONDS s:"
        printf '    %s\n' "${failed_steps[@]}"
        exit 1
    fi
    say "Done in $SECONDS s, nothing failed."
}
