# What the unwinder's unit tests need beyond the common rules.

UNWIND_TESTS := $(BUILD)/tests/unit/test_unwind

$(UNWIND_TESTS).o: CODE_FLAGS += -fomit-frame-pointer
$(UNWIND_TESTS)_libraries: UNIT_LIBS += -lssl -lcrypto -lpcre2-8

# The same walks in a program that is loaded at a fixed address.
unit: unit-unwind_fixed
$(UNWIND_TESTS)_fixed: $(UNWIND_TESTS).o $(UNIT_SUPPORT) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -no-pie -o $@ $^ $(CORE_LIBS) -lcmocka
