# `make` builds a module for each server whose headers are installed. See docs/install.md.

BUILD ?= build
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include make/core.mk
include $(filter-out make/core.mk,$(wildcard make/*.mk))

.PHONY: clean
clean:
	rm -rf $(BUILD)
