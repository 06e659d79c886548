"""The pytest plugin with which scripts/sanitize leaves tests out.

Besides these, the harness skips each test that preloads an allocator.
"""

import re

# An expression to find in a test's id, and the reason.
LEFT_OUT = {
    r"test_accuracy\.py|test_location_shares\.py": "statistical, and ASan changes every cost",
    r"[\[-]worker[\]-]": "to save time: the worker MPM runs the same code of ours as event",
    r"test_browser\.py|test_console_|test_docs\.py": "to save time: other tests use these routes",
    r"test_diagnosis_pages\.py::.*(leads|saved|console)": "to save time: one test makes the file",
    r"scripts/test_php\.py": "PHP opens opcache with RTLD_DEEPBIND, which ASan refuses",
    r"test_diagnose_cpu\.py": "ASan changes every cost, and refuses PHP; a unit test has the rules",
    r"test_diagnose_workers.*_outweighs_": "ASan adds to the workers' CPU and not to the backend's",
    r"test_lua\.py::test_split_": "a sample under ASan can outlast the interval of its signal",
    r"test_lua\.py::test_perf_events": "ASan's shadow memory takes page faults of its own",
    r"test_demo\.py": "it builds and starts servers of its own",
    r"test_a_crash_fails_the_test": "ASan reports the crash that it causes",
    r"test_no_proc|where_proc_hides_it.*tmpfs": "ASan reads its options and mappings from /proc",
    r"test_little_address_space|test_a_chroot": "ASan needs more address space, and /proc",
    r"test_every_route_works_with_every_allocator|test_a_fragmented": "ASan is the allocator",
    r"test_prefork_stops_while_its_children_are_in_malloc": (
        "ASan's malloc locks even in one thread, so such a child can hang without the module too"
    ),
    r"test_the_whole_family": "ASan's operator new aborts where it should throw",
    r"test_frees_by_stored_pointers": "it relies on freed addresses being used again",
    r"test_200_cycles_under_load_with_forks": "ASan's locks do not survive a fork among threads",
    r"test_cxx_": "ASan cannot throw in a C++ runtime that was loaded after it",
    r"test_a_wait_is_found.*-(pipe|socket|child)|test_text_says_which_function_waits": (
        "ASan's wrappers unwind by a register that is not known of a waiting thread"
    ),
}


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if re.search("|".join(LEFT_OUT), item.nodeid)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
