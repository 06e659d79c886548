# Libraries that workloads load and unload. Flags and folders come from fixtures.mk.

PLUGIN_HEADERS := $(WORKLOAD)/plugins/plugin.h $(WORKLOAD)/workload.h

fixtures: $(addprefix $(FIXTURES)/libplugin-,red.so blue.so throw.so)

$(FIXTURES)/libplugin-throw.so: $(WORKLOAD)/plugins/throw.cc $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -Wall -Wextra $(FATAL_WARNINGS) -O2 -g -fPIC -shared -Wl,--build-id -o $@ $<

$(FIXTURES)/libplugin-red.so $(FIXTURES)/libplugin-blue.so: $(FIXTURES)/libplugin-%.so: \
		$(WORKLOAD)/plugins/colour.c $(PLUGIN_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_CFLAGS) -DCOLOUR=plugin_$* -Wl,--build-id -o $@ $<
