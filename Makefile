# `make` builds a module for each server whose headers are installed. See docs/install.md.

BUILD ?= build
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

# $(call remember,TEXT): a recipe that changes its file only when TEXT has changed.
remember = mkdir -p $(@D) && { echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@; }
.PHONY: always

include make/core.mk
include make/nginx.mk
include make/httpd.mk
include make/web.mk

# A server that the caller has named is never skipped, so a wrong path is an error.
is_given = $(filter-out file,$(origin $(1)))
SERVERS := $(strip $(if $(NGINX_FOUND)$(call is_given,NGINX_SOURCE),nginx) \
	$(if $(HTTPD_INCLUDES)$(call is_given,APXS),httpd))

include make/install.mk

# Tests, benchmarks and linters keep their rules beside them.
include $(sort $(wildcard tests/*/*.mk tests/fixtures/*/*.mk bench/*.mk scripts/lib/*.mk))

.PHONY: all clean
all: $(SERVERS:%=%-headers) $(SERVERS)
	@test -n "$(SERVERS)" || { \
		echo "No server headers found. On Debian: apt-get install nginx-dev apache2-dev" >&2; \
		echo "Elsewhere: make NGINX_SOURCE=/path/to/nginx-source APXS=/path/to/apxs" >&2; false; }

clean:
	rm -rf $(BUILD)
