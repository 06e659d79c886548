# Unit tests: tests/unit/test_NAME.c is one cmocka program. `make unit-NAME` runs one.

UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/support/*.c))
UNIT_SUPPORT := $(BUILD)/tests/unit/libsupport.a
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
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(UNIT_SUPPORT) $(CORE) $(UNIT_LIBS) $(CORE_LIBS) -lcmocka

-include $(wildcard $(BUILD)/tests/unit/*.d $(BUILD)/tests/unit/support/*.d)
