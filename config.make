# Sourced by nginx's configure after it has written its Makefile. See config.

if [ -z "$PROFILER_CORE" ]; then
    cat <<END >>"$NGX_MAKEFILE"

$profiler_core:	$(find "$ngx_addon_dir/core" -type f | tr '\n' ' ')
	\$(MAKE) -C $ngx_addon_dir core BUILD=$profiler_build CC="\$(CC)" CFLAGS="-O2 -g $NGX_CC_OPT"

END
fi
