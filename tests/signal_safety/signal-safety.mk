# What tests/signal_safety reads: objects in which every function and every call is still there.

SAFETY := $(BUILD)/signal-safety
SAFETY_OBJECTS := $(CORE_SOURCES:%.c=$(SAFETY)/%.o)

.PHONY: signal-safety
signal-safety: $(SAFETY)/list_engines $(SAFETY)/tests/signal_safety/faults.o
	BUILD=$(BUILD) /usr/bin/python3 -m pytest -q tests/signal_safety

$(SAFETY)/%.o: override CFLAGS = -O0 -g -ffunction-sections -fno-jump-tables
$(SAFETY)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(SAFETY)/list_engines: $(SAFETY)/tests/signal_safety/list_engines.o $(SAFETY_OBJECTS)
	$(CC) -no-pie -o $@ $^ $(CORE_LIBS)

-include $(SAFETY_OBJECTS:.o=.d) $(wildcard $(SAFETY)/tests/*/*.d)
