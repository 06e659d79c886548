# `make tidy/FILE` runs clang-tidy on FILE with the flags it is built with. scripts/lint calls it.

TIDY_FLAGS = $(CORE_CPPFLAGS) $(UNIT_CPPFLAGS)
TIDY_NGINX_FLAGS = -Icore $(NGINX_CPPFLAGS)
TIDY_HTTPD_FLAGS = $(CORE_CPPFLAGS) $(HTTPD_CPPFLAGS)

# A file's includes tell which server it is written for; its folder does not, among the fixtures.
includes = $(shell grep -lE '^.include [<"]($(1))' $<)
tidy_flags = $(if $(call includes,ngx_),$(TIDY_NGINX_FLAGS), \
             $(if $(filter apache_module/%,$<)$(call includes,httpd\.h|apr_),$(TIDY_HTTPD_FLAGS), \
             $(TIDY_FLAGS)))

# clang-tidy counts aloud the warnings that it suppressed in system headers.
tidy = report=$$(clang-tidy --quiet $< -- $(1) 2>&1) || { printf '%s\n' "$$report"; exit 1; }

.SECONDEXPANSION:
tidy/%.c: %.c $$(NGINX_HEADERS)
	@$(call tidy,$(tidy_flags))

tidy/%: %
	@$(call tidy,-std=c++17 -Icore)
