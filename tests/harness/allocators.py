"""Environments that start a server with each allocator."""

MB = 1024 * 1024

# Dense, so that 24 MB is 1,500 samples and 15% is more than five standard deviations.
INTERVAL = 16384


def jemalloc(options, interval=INTERVAL):
    options = f"prof:true,lg_prof_sample:{interval.bit_length() - 1},{options}"
    return {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": options}


def tcmalloc(interval=INTERVAL):
    return {
        "LD_PRELOAD": "libtcmalloc.so.4",
        "TCMALLOC_SAMPLE_PARAMETER": str(interval),
        "TCMALLOC_STACKTRACE_METHOD": "libgcc",
    }


ON_DEMAND = {"jemalloc": jemalloc("prof_active:false,prof_accum:true"), "tcmalloc": tcmalloc()}
FROM_START = {"jemalloc": jemalloc("prof_active:true,prof_accum:true"), "tcmalloc": tcmalloc()}
