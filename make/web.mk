# The assembler embeds these files, so the compiler's dependency output does not list them.

WEB_FILES := $(foreach type,html css js svg,$(wildcard core/web/*/*.$(type)))

$(BUILD)/core/web/assets.o: $(WEB_FILES)

# Link-time optimization does not see symbols that are defined in assembly.
$(BUILD)/core/web/assets.o: override CFLAGS += -fno-lto
