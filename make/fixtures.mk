# What the integration tests load into the servers: see tests/fixtures/workload/workload.h.

WORKLOAD := tests/fixtures/workload
FIXTURES := $(BUILD)/fixtures

# Not CFLAGS: tests rely on how this code is compiled. Each function keeps its frame, its name
# and its place, and has no frame pointer.
WORKLOAD_CFLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -fPIC -shared -pthread \
	-fomit-frame-pointer -fno-inline -fno-optimize-sibling-calls \
	$(if $(findstring clang,$(shell $(CC) --version)),,-fno-toplevel-reorder -fno-ipa-icf \
		-fno-ipa-sra -fno-ipa-cp)

.PHONY: fixtures
fixtures: $(addprefix $(FIXTURES)/,libworkload.so libworkload-stripped.so \
	ngx_http_workload_module.so mod_workload.so)

$(FIXTURES)/libworkload.so: $(wildcard $(WORKLOAD)/*.[ch])
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_CFLAGS) -Wl,--build-id -o $@ $(filter %.c,$^)
	objcopy --redefine-sym hostile_markup='</script>&"'\' \
		--redefine-sym hostile_bytes="$$(printf 'bytes_\377\376\300')" $@

$(FIXTURES)/libworkload-stripped.so: $(FIXTURES)/libworkload.so
	strip -o $@ $<

.SECONDEXPANSION:
$(FIXTURES)/ngx_http_workload_module.so: HOST_CPPFLAGS = $(NGINX_CPPFLAGS)
$(FIXTURES)/ngx_http_workload_module.so: $$(NGINX_HEADERS)
$(FIXTURES)/mod_workload.so: HOST_CPPFLAGS = $(HTTPD_CPPFLAGS)

$(FIXTURES)/%.so: $(WORKLOAD)/hosts/%.c $(WORKLOAD)/hosts/dispatch.h
	@mkdir -p $(@D)
	$(CC) $(HOST_CPPFLAGS) $(WORKLOAD_CFLAGS) -Wno-unused-parameter -o $@ $< -ldl
