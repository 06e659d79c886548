# Unit tests: tests/unit/test_NAME.c is one cmocka program. `make unit-NAME` runs one.

UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/support/*.c))
UNIT_SUPPORT := $(BUILD)/tests/unit/libsupport.a
UNIT_COMMON_LIBS := -lcjson -lz -lcmocka
UNIT_CPPFLAGS = -Itests/unit -DBUILD_DIR='"$(abspath $(BUILD))"'

.PHONY: unit
unit: $(UNIT_NAMES:%=unit-%)

unit-%: $(BUILD)/tests/unit/test_%
	$<

$(BUILD)/tests/unit/%.o: tests/unit/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(UNIT_CPPFLAGS) -c -o $@ $<

$(UNIT_SUPPORT): $(UNIT_SUPPORT_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(UNIT_SUPPORT) $(CORE) $(UNIT_LIBS) $(CORE_LIBS) \
		$(UNIT_COMMON_LIBS)

-include $(wildcard $(BUILD)/tests/unit/*.d $(BUILD)/tests/unit/support/*.d)

# What the allocation-failure tests need: see tests/unit/support/failing.h.
FAILING_LIBS := -Wl,--wrap=prof_alloc,--wrap=prof_realloc,--wrap=prof_free
FAILING_TESTS := exchange_memory render_memory symbols_damage

$(FAILING_TESTS:%=$(BUILD)/tests/unit/test_%): UNIT_LIBS += $(FAILING_LIBS)
$(BUILD)/tests/unit/test_exchange_memory: | $(BUILD)/tests/fixtures/symbols/plain.full

# What the unwinder's unit tests need beyond the common rules.
UNWIND_TESTS := $(BUILD)/tests/unit/test_unwind

$(UNWIND_TESTS).o $(UNWIND_TESTS)_search.o: CODE_FLAGS += -fomit-frame-pointer
$(UNWIND_TESTS)_libraries: UNIT_LIBS += -lssl -lcrypto -lpcre2-8

# The same walks in a program that is loaded at a fixed address.
unit: unit-unwind_fixed
$(UNWIND_TESTS)_fixed: $(UNWIND_TESTS).o $(UNIT_SUPPORT) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -no-pie -o $@ $^ $(CORE_LIBS) -lcmocka

# Only `scripts/portability musl` builds this one.
$(UNWIND_TESTS)_musl.o: tests/unit/musl/test_unwind_musl.c
	@mkdir -p $(@D)
	$(COMPILE) $(UNIT_CPPFLAGS) -fno-builtin -c -o $@ $<

UNWIND_PLUGINS := $(addprefix $(BUILD)/tests/unit/unwind_plugin_,\
	small.so large.so small_anonymous.so large_anonymous.so unindexed.so)

$(UNWIND_TESTS)_objects: | $(UNWIND_PLUGINS)
$(UNWIND_PLUGINS): $(BUILD)/tests/unit/unwind_plugin_%.so: tests/unit/fixtures/unwind_plugin.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CODE_FLAGS) -O2 -shared -o $@ $< \
		$(if $(findstring large,$*),-DLARGE_FRAME) \
		-Xlinker --build-id=$(if $(findstring anonymous,$*),none,sha1) \
		$(if $(findstring large_anonymous,$*),-Xlinker -z -Xlinker now) \
		$(if $(findstring unindexed,$*),-Xlinker --no-eh-frame-hdr)

# The wait sampler's unit test unloads a library under a walk.
$(BUILD)/tests/unit/test_wait: | $(BUILD)/tests/unit/unwind_plugin_small.so
