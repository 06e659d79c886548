# The programs and preloaded libraries of scripts/bench.

BENCH := $(BUILD)/bench

.PHONY: bench-programs
bench-programs: $(patsubst bench/preload/%.c,$(BENCH)/lib%.so,$(wildcard bench/preload/*.c)) \
	$(patsubst bench/%.c,$(BENCH)/%,$(wildcard bench/*.c))

$(BENCH)/lib%.so: bench/preload/%.c
	@mkdir -p $(@D)
	$(COMPILE) -fvisibility=default -shared -o $@ $< -ldl

$(BENCH)/%: bench/%.c $(CORE)
	@mkdir -p $(@D)
	$(COMPILE) -o $@ $< $(CORE) $(CORE_LIBS)

$(BENCH)/sample: bench/sample.c tests/unit/support/loop.c $(CORE)
	@mkdir -p $(@D)
	$(COMPILE) -Itests/unit -o $@ $(filter %.c,$^) $(CORE) $(CORE_LIBS)

$(BENCH)/day: bench/day.c tests/unit/support/day.c $(CORE)
	@mkdir -p $(@D)
	$(COMPILE) -Itests/unit -o $@ $(filter %.c,$^) $(CORE) $(CORE_LIBS)
