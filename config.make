# Sourced by nginx's configure after it has written its Makefile. See config.

if [ -z "$PROFILER_CORE" ]; then
    profiler_objects=
    for profiler_source in "$ngx_addon_dir"/ngx_module/*.c; do
        profiler_source=$(basename "$profiler_source" .c)
        profiler_objects="$profiler_objects $NGX_OBJS/addon/ngx_module/$profiler_source.o"
    done

    cat <<END >>"$NGX_MAKEFILE"

# A newer compiler's warning in the profiler must not stop the build of nginx.
$profiler_objects: CFLAGS += -Wno-error

$profiler_core: export PROFILER_CFLAGS = -O2 -g $NGX_CC_OPT
$profiler_core:	$(find "$ngx_addon_dir/core" -type f | tr '\n' ' ')
	\$(MAKE) -C $ngx_addon_dir core BUILD=$profiler_build CC="\$(CC)" CFLAGS="\$\$PROFILER_CFLAGS"

END
fi
