# shellcheck shell=bash
# Sourced by the scripts that run sanitized programs.

export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1

# sanitizable COMMAND...: the runtimes of gcc 12 and clang 14 crash at random where the kernel
# randomizes more than 28 bits of an address, so that is turned off if the system allows it.
sanitizable() {
    if setarch -R true 2>/dev/null; then
        setarch -R "$@"
    else
        "$@"
    fi
}
