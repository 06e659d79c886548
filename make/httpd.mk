# The httpd module, for the httpd that apxs describes.

APXS ?= apxs
HTTPD_INCLUDES := $(shell $(APXS) -q INCLUDEDIR 2>/dev/null)
APR_CONFIG = $(shell $(APXS) -q APR_CONFIG)
APU_CONFIG = $(shell $(APXS) -q APU_CONFIG)
HTTPD_CPPFLAGS := $(if $(HTTPD_INCLUDES),$(patsubst -I%,-isystem %,-I$(HTTPD_INCLUDES) \
	$(shell $(APR_CONFIG) --includes --cppflags) \
	$(filter-out -I/usr/include,$(shell $(APU_CONFIG) --includes))))
HTTPD_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard apache_module/*.c))
HTTPD_MODULE := $(BUILD)/mod_profiler.so

.PHONY: httpd httpd-headers
httpd: httpd-headers $(BUILD)/libraries-found $(HTTPD_MODULE)

httpd-headers:
	@test -n "$(HTTPD_INCLUDES)" || { \
		echo "No httpd headers: $(APXS) did not run. On Debian: apt-get install apache2-dev" >&2; \
		echo "Elsewhere: make httpd APXS=/path/to/apxs" >&2; false; }

# The adapter is compiled again for another httpd. Dependency files leave out system headers.
$(BUILD)/httpd-release: always | httpd-headers
	@$(call remember,$(HTTPD_INCLUDES) $(shell cksum <$(HTTPD_INCLUDES)/ap_release.h))

$(BUILD)/apache_module/%.o: apache_module/%.c $(BUILD)/httpd-release
	@mkdir -p $(@D)
	$(COMPILE) $(HTTPD_CPPFLAGS) -c -o $@ $<

# nodelete: httpd unloads modules at each restart, and each new load would take static TLS.
# now: a signal handler must not enter the loader to bind a call.
$(HTTPD_MODULE): apache_module/exports.map $(HTTPD_OBJECTS) $(CORE)
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,nodelete,-z,now,-z,relro -o $@ \
		-Wl,--version-script=$^ $(CORE_LIBS)

-include $(HTTPD_OBJECTS:.o=.d)
