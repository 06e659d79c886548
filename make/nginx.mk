# The nginx module, built by nginx's own configure from a source tree or Debian's nginx-dev.

NGINX_SOURCE ?= /usr/share/nginx/src
NGINX_FOUND := $(if $(wildcard $(NGINX_SOURCE)/auto),$(wildcard $(NGINX_SOURCE)/src/core/nginx.h))
NGINX_TREE := $(BUILD)/nginx
NGINX_HEADERS := $(NGINX_TREE)/objs/Makefile
NGINX_CPPFLAGS := $(addprefix -isystem $(NGINX_TREE)/,objs src/core src/event src/event/modules \
	src/event/quic src/os/unix src/http src/http/modules src/http/v2 src/http/v3 src/stream)
NGINX_MODULE := $(BUILD)/ngx_http_profiler_module.so

.PHONY: nginx nginx-headers
nginx: nginx-headers $(BUILD)/libraries-found $(NGINX_MODULE)

nginx-headers:
	@test -n "$(NGINX_FOUND)" || { \
		echo "No nginx source in $(NGINX_SOURCE). On Debian: apt-get install nginx-dev" >&2; \
		echo "Elsewhere: make nginx NGINX_SOURCE=/path/to/the/source/of/your/nginx" >&2; false; }

# configure runs again for another nginx, and when the adapter's list of files changes.
$(BUILD)/nginx-sources: always | nginx-headers
	@$(call remember,$(abspath $(NGINX_SOURCE)) $(shell cksum <$(NGINX_FOUND)) \
		$(sort $(wildcard ngx_module/*)))

$(NGINX_HEADERS): config make/configure-nginx $(BUILD)/nginx-sources
	PROFILER_CORE=$(abspath $(CORE)) make/configure-nginx $(NGINX_SOURCE) $(NGINX_TREE) \
		--with-cc="$(CC)" --with-ld-opt="$(CFLAGS) $(LDFLAGS)" --add-dynamic-module=$(CURDIR) \
		--with-cc-opt="-Wextra -Wno-unused-parameter $(FATAL_WARNINGS) $(CPPFLAGS) $(CFLAGS)"

$(NGINX_MODULE): $(NGINX_HEADERS) $(CORE) $(wildcard ngx_module/*)
	+env -u MAKEFLAGS $(MAKE) -s -C $(NGINX_TREE) -f objs/Makefile modules
	install -m 644 $(NGINX_TREE)/objs/$(@F) $@
