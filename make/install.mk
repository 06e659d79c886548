# `make install` and `make uninstall`. Neither touches a server's configuration.

PREFIX ?= /usr/local
NGINX_MODULE_DIR ?= $(PREFIX)/lib/nginx/modules
HTTPD_MODULE_DIR ?= $(PREFIX)/lib/apache2/modules
INSTALLED_NGINX_MODULE = $(NGINX_MODULE_DIR)/$(notdir $(NGINX_MODULE))
INSTALLED_HTTPD_MODULE = $(HTTPD_MODULE_DIR)/$(notdir $(HTTPD_MODULE))

.PHONY: install install-nginx install-httpd uninstall
install: all $(SERVERS:%=install-%)

# install(1) unlinks the old file first. Writing into it would crash a server that has it mapped.
install-nginx: nginx
	install -D -m 644 $(NGINX_MODULE) "$(DESTDIR)$(INSTALLED_NGINX_MODULE)"
	@echo "To load it, at the top of nginx.conf: load_module $(INSTALLED_NGINX_MODULE);"

install-httpd: httpd
	install -D -m 644 $(HTTPD_MODULE) "$(DESTDIR)$(INSTALLED_HTTPD_MODULE)"
	@echo "To load it, in httpd.conf: LoadModule profiler_module $(INSTALLED_HTTPD_MODULE)"

uninstall:
	rm -f "$(DESTDIR)$(INSTALLED_NGINX_MODULE)" "$(DESTDIR)$(INSTALLED_HTTPD_MODULE)"
