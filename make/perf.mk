# The launcher for tests of a host that forbids system calls.

fixtures: $(BUILD)/fixtures/deny-calls

$(BUILD)/fixtures/deny-calls: tests/fixtures/deny_calls.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -o $@ $<
