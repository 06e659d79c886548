# What the allocation-failure tests need: see tests/unit/support/failing.h.

FAILING_LIBS := -Wl,--wrap=prof_alloc,--wrap=prof_realloc,--wrap=prof_free
FAILING_TESTS := exchange_memory render_memory symbols_damage

$(FAILING_TESTS:%=$(BUILD)/tests/unit/test_%): UNIT_LIBS += $(FAILING_LIBS)
$(BUILD)/tests/unit/test_exchange_memory: | $(BUILD)/tests/fixtures/symbols/plain.full
