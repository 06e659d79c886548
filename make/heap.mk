# Libraries that the tests of the builtin heap engine load, bound in each way that there is.

HEAP_PLUGIN := tests/fixtures/heap/plugin
HEAP_PLUGINS := $(addprefix $(BUILD)/fixtures/libheap_,lazy.so now.so noplt.so sysv.so)
HEAP_PLUGIN_FLAGS := -D_GNU_SOURCE -Wall -Wextra $(FATAL_WARNINGS) -O2 -g -fPIC -shared \
	-fno-builtin -fno-optimize-sibling-calls

$(BUILD)/fixtures/libheap_lazy.so: BINDING := -Wl,-z,lazy,-z,relro
$(BUILD)/fixtures/libheap_now.so: BINDING := -Wl,-z,now,-z,relro
$(BUILD)/fixtures/libheap_noplt.so: BINDING := -fno-plt -Wl,-z,now,-z,relro
$(BUILD)/fixtures/libheap_sysv.so: BINDING := -Wl,-z,lazy,-z,norelro,--hash-style=sysv

$(HEAP_PLUGINS): $(HEAP_PLUGIN).c
	@mkdir -p $(@D)
	$(CC) $(HEAP_PLUGIN_FLAGS) $(BINDING) -o $@ $<

$(BUILD)/fixtures/libheap_cxx.so: $(HEAP_PLUGIN).cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(HEAP_PLUGIN_FLAGS) -o $@ $<

fixtures: $(HEAP_PLUGINS) $(BUILD)/fixtures/libheap_cxx.so
$(BUILD)/tests/unit/test_heap_patch: | $(HEAP_PLUGINS)

# As in a server that has the module linked in: the engine's own tables are then searched too.
$(BUILD)/tests/unit/test_heap_patch: UNIT_LIBS += -Wl,-z,norelro
