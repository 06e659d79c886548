# The core, as a static library that each adapter and each unit test links.

# WERROR=1 is for CI. Elsewhere, a newer compiler's warnings must not stop the build.
FATAL_WARNINGS := $(if $(filter 1,$(WERROR)),-Werror,-Wno-error)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(FATAL_WARNINGS)
CORE_CPPFLAGS := -std=c11 -D_GNU_SOURCE -Icore
CODE_FLAGS := -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -pthread
COMPILE = $(CC) $(CORE_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CODE_FLAGS) $(CFLAGS) -MMD -MP

CORE_SOURCES := $(sort $(shell find core -name '*.c'))
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o)
CORE := $(BUILD)/libcore.a

# The core opens its other libraries itself: see core/base/imports.h.
CORE_LIBS := -lm -ldl -pthread

.PHONY: core
core: $(CORE)

$(BUILD)/libraries-found: make/check-libraries
	@$< $(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)
	@mkdir -p $(@D)
	@touch $@

$(CORE): $(CORE_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/core/%.o: core/%.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

-include $(CORE_OBJECTS:.o=.d)
