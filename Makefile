# `make` builds a module for each server whose headers are installed. See docs/install.md.

BUILD ?= build
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include make/core.mk
include make/nginx.mk
include make/httpd.mk
include $(filter-out $(MAKEFILE_LIST),$(sort $(wildcard make/*.mk)))

SERVERS := $(if $(wildcard $(NGINX_SOURCE)/auto),nginx) $(if $(HTTPD_INCLUDES),httpd)

.PHONY: all clean
all: $(SERVERS)
	@test -n "$(strip $(SERVERS))" || { \
		echo "No server headers found. On Debian: apt-get install nginx-dev apache2-dev" >&2; false; }

clean:
	rm -rf $(BUILD)
