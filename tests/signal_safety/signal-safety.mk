# What tests/signal_safety reads: objects in which every function and every call is still there.

SAFETY := $(BUILD)/signal-safety
SAFETY_OBJECTS := $(CORE_SOURCES:%.c=$(SAFETY)/%.o)
SAFETY_NGINX := $(patsubst %.c,$(SAFETY)/%.o,$(wildcard ngx_module/*.c))
SAFETY_HTTPD := $(SAFETY)/apache_module/profiler_tags.o

.PHONY: signal-safety
signal-safety: $(SAFETY)/list_engines $(SAFETY)/tests/signal_safety/faults.o $(SAFETY_NGINX) \
		$(SAFETY_HTTPD)
	BUILD=$(BUILD) /usr/bin/python3 -m pytest -q tests/signal_safety

$(SAFETY)/%.o: override CFLAGS = -O0 -g -ffunction-sections -fno-jump-tables
$(SAFETY)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(SAFETY_NGINX): override CPPFLAGS += $(NGINX_CPPFLAGS) -Wno-unused-parameter
$(SAFETY_NGINX): $(NGINX_HEADERS)
$(SAFETY_HTTPD): override CPPFLAGS += $(HTTPD_CPPFLAGS)

$(SAFETY)/list_engines: $(SAFETY)/tests/signal_safety/list_engines.o $(SAFETY_OBJECTS)
	$(CC) -no-pie -o $@ $^ $(CORE_LIBS)

-include $(SAFETY_OBJECTS:.o=.d) $(SAFETY_NGINX:.o=.d) $(SAFETY_HTTPD:.o=.d) $(wildcard $(SAFETY)/tests/*/*.d)
