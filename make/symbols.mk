# Builds of one library for the symbolizer's tests: NAME.full, split into NAME.so and NAME.debug.

SYMBOLS := $(BUILD)/tests/fixtures/symbols
SYMBOLS_SOURCE := tests/fixtures/symbols
SYMBOLS_CC = $(CC)
SYMBOLS_BUILDS := plain renamed anonymous anonymous-renamed
SYMBOLS_FIXTURES := $(foreach kind,full so debug,$(SYMBOLS_BUILDS:%=$(SYMBOLS)/%.$(kind))) \
	$(SYMBOLS)/mini.so $(SYMBOLS)/hostile.full

$(SYMBOLS)/anonymous%: SYMBOLS_FLAGS += -Wl,--build-id=none
$(SYMBOLS)/%renamed.full: SYMBOLS_RENAME = -DHIDDEN=hidden_fake

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
SYMBOLS_FIXTURES += $(SYMBOLS)/ibt.full
$(SYMBOLS)/ibt.full: SYMBOLS_FLAGS += -fcf-protection -Wl,-z,ibtplt
endif

ifneq ($(and $(shell command -v clang),$(shell command -v ld.lld)),)
SYMBOLS_FIXTURES += $(SYMBOLS)/arm.full $(SYMBOLS)/arm-bti.full
$(SYMBOLS)/arm%: SYMBOLS_CC = clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib
$(SYMBOLS)/arm-bti.full: SYMBOLS_FLAGS += -mbranch-protection=standard
endif

$(SYMBOLS)/%.full: $(SYMBOLS_SOURCE)/library.c $(SYMBOLS_SOURCE)/versions.map
	@mkdir -p $(@D)
	$(SYMBOLS_CC) -O1 -g -shared -fPIC -fno-builtin -fasynchronous-unwind-tables -Wl,--build-id \
		-Wl,--version-script=$(word 2,$^) $(SYMBOLS_FLAGS) $(SYMBOLS_RENAME) -o $@ $<

$(SYMBOLS)/%.debug: $(SYMBOLS)/%.full
	objcopy --only-keep-debug --compress-debug-sections=zlib $< $@

$(SYMBOLS)/%.so: $(SYMBOLS)/%.full $(SYMBOLS)/%.debug
	objcopy --strip-all --add-gnu-debuglink=$(word 2,$^) $< $@

$(SYMBOLS)/mini.so: $(SYMBOLS)/plain.full $(SYMBOLS)/plain.debug
	objcopy --strip-all --keep-symbol=hidden_work $(word 2,$^) $@.inner
	xz -f $@.inner
	objcopy --strip-all --add-section .gnu_debugdata=$@.inner.xz $< $@

$(SYMBOLS)/hostile.full: $(SYMBOLS)/plain.full
	objcopy --redefine-sym "hidden_work=$$(printf '</script>&%%s\033\377')" \
		--redefine-sym "resolver=_Z1f$$(printf '%03000d' 0 | tr 0 P)i" $< $@

$(addprefix $(BUILD)/tests/unit/test_symbols,_names _files _damage): | $(SYMBOLS_FIXTURES)
