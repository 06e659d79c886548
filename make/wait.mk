# The wait sampler's unit test unloads a library under a walk.

$(BUILD)/tests/unit/test_wait: | $(BUILD)/tests/unit/unwind_plugin_small.so
