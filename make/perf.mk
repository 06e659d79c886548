# The launcher for tests of a host that forbids perf events.

fixtures: $(BUILD)/fixtures/deny-perf

$(BUILD)/fixtures/deny-perf: tests/fixtures/deny_perf.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -o $@ $<
