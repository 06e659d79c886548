# libFuzzer targets. scripts/fuzz builds them, with clang and the flags that they need.

FUZZ := $(BUILD)/tests/fuzz
FUZZ_WORKERS := $(FUZZ)/fuzz_store $(FUZZ)/fuzz_symbol $(FUZZ)/fuzz_php $(FUZZ)/fuzz_luajit

$(FUZZ)/%.o: tests/fuzz/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(UNIT_CPPFLAGS) -c -o $@ $<

$(FUZZ_WORKERS): FUZZ_LDFLAGS := -Wl,--wrap=prof_thread_spawn
$(FUZZ_WORKERS): $(FUZZ)/threadless.o $(BUILD)/tests/unit/support/loop.o \
	| $(BUILD)/tests/fixtures/symbols/plain.full

$(FUZZ)/fuzz_%: $(FUZZ)/fuzz_%.o $(CORE)
	$(CC) $(CFLAGS) $(FUZZ_LDFLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(CORE) $(CORE_LIBS)

-include $(wildcard $(FUZZ)/*.d)
