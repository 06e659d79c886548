"""Tries to hurt real servers with the profiler, beside controls without it. See scripts/soak."""
