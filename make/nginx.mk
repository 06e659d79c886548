# The nginx module, built by nginx's own configure from a source tree or Debian's nginx-dev.

NGINX_SOURCE ?= /usr/share/nginx/src
NGINX_TREE := $(BUILD)/nginx
NGINX_HEADERS := $(NGINX_TREE)/objs/Makefile
NGINX_CPPFLAGS := $(addprefix -isystem $(NGINX_TREE)/,objs src/core src/event src/event/modules \
	src/event/quic src/os/unix src/http src/http/modules src/http/v2 src/http/v3)
NGINX_MODULE := $(BUILD)/ngx_http_profiler_module.so

.PHONY: nginx
nginx: $(NGINX_MODULE)

$(NGINX_SOURCE)/auto:
	@echo "No nginx headers in $(NGINX_SOURCE). On Debian: apt-get install nginx-dev" >&2
	@echo "Elsewhere: make nginx NGINX_SOURCE=/path/to/the/source/of/your/nginx" >&2
	@false

# configure lists the files of the adapter, so it runs again when that list changes.
$(NGINX_HEADERS): config make/configure-nginx $(NGINX_SOURCE)/auto $(BUILD)/nginx-sources
	PROFILER_CORE=$(abspath $(CORE)) make/configure-nginx $(NGINX_SOURCE) $(NGINX_TREE) \
		--with-cc="$(CC)" --with-cc-opt="$(CPPFLAGS) $(CFLAGS) -Wextra -Wno-unused-parameter" \
		--with-ld-opt="$(CFLAGS) $(LDFLAGS)" --add-dynamic-module=$(CURDIR)

.PHONY: always
$(BUILD)/nginx-sources: always
	@mkdir -p $(@D)
	@ls ngx_module | cmp -s - $@ || ls ngx_module >$@

$(NGINX_MODULE): $(NGINX_HEADERS) $(CORE) $(wildcard ngx_module/*)
	+env -u MAKEFLAGS $(MAKE) -s -C $(NGINX_TREE) -f objs/Makefile modules
	install -m 644 $(NGINX_TREE)/objs/$(@F) $@
