# What the unwinder's unit tests need beyond the common rules.

UNWIND_TESTS := $(BUILD)/tests/unit/test_unwind

$(UNWIND_TESTS).o: CODE_FLAGS += -fomit-frame-pointer
$(UNWIND_TESTS)_libraries: UNIT_LIBS += -lssl -lcrypto -lpcre2-8

# The same walks in a program that is loaded at a fixed address.
unit: unit-unwind_fixed
$(UNWIND_TESTS)_fixed: $(UNWIND_TESTS).o $(UNIT_SUPPORT) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -no-pie -o $@ $^ $(CORE_LIBS) -lcmocka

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
