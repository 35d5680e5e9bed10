# One program with every fuzz target. tests/fuzz/run runs it.
.PHONY: fuzz-programs

FUZZ_CC ?= clang
# An empty list is NULL with a count of 0, and pointer-overflow objects to their sum, which C2y defines.
FUZZ_FLAGS := -O1 -gline-tables-only -DCOMM_TUNE_SANITIZED -fsanitize=fuzzer,address,undefined \
	-fno-sanitize=pointer-overflow -fno-sanitize-recover=all

# What no target reaches is left out, to keep the build short.
FUZZ_PRODUCT := $(filter-out core/agent/% core/coordinator/% core/check/% core/probe/% core/report/check/% launcher/launch/launch.c, \
	$(CORE) $(wildcard launcher/launch/*.c launcher/starter/*.c)) launcher/site.c
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/obj/%.o,$(FUZZ_PRODUCT) $(wildcard tests/fuzz/*.c))

$(BUILD)/fuzz/obj/%.o: %.c Makefile tests/fuzz/fuzz.mk
	@mkdir -p $(@D)
	$(FUZZ_CC) $(COMPILE) $(CPPFLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

# The harness's own branches are not worth exploring.
$(BUILD)/fuzz/obj/tests/%.o: FUZZ_FLAGS += -fno-sanitize=fuzzer

$(BUILD)/fuzz/fuzz: $(FUZZ_OBJECTS)
	$(FUZZ_CC) $(FUZZ_FLAGS) $(LDFLAGS) -Wl,--wrap=open,--wrap=glob,--wrap=get_own_cpus,--wrap=set_own_cpus $^ $(LIBS) -o $@

# The smallest program that needs a library.
$(BUILD)/fuzz/elf.so:
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -s -Wl,--no-as-needed,-z,noseparate-code,-z,norelro -x c /dev/null -lm -o $@

fuzz-programs: $(BUILD)/fuzz/fuzz $(BUILD)/fuzz/elf.so

-include $(wildcard $(FUZZ_OBJECTS:.o=.d))
