VERSION := 0.1.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
BUILD ?= build

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wundef -Wvla -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
PACKAGES := expat hwloc jansson libsodium
DEFINES := -D_GNU_SOURCE -DCOMM_TUNE_VERSION='"$(VERSION)"' -DCOMM_TUNE_BINDIR='"$(BINDIR)"'
COMPILE := -std=gnu11 -I. $(DEFINES) $(WARNINGS) $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
HARDEN := -fPIC -fvisibility=hidden -fstack-protector-strong -ffunction-sections -fdata-sections
LINK := -pthread -Wl,-z,relro,-z,now,--gc-sections,--as-needed
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -ldl

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
CORE := $(wildcard core/*/*.c core/*/*/*.c)
# The part of core/ that needs libc alone, and never ends the process.
PLUGIN_CORE := $(wildcard core/apply/*.c core/place/*.c) core/exchange/spawn.c core/exchange/ticket.c \
	$(patsubst %,core/base/%.c,address bitset child clock environment error file finding_kind message options string wishes)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
C_FILES := $(shell find core spank launcher tests examples -name '*.[ch]')

.PHONY: all test test-programs demo bench lint format clean
.SECONDARY:
all: $(BUILD)/comm_tune.so $(BUILD)/comm-tune

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(HARDEN) $(CPPFLAGS) $(CFLAGS) -MMD -c $< -o $@

$(BUILD)/core.a: $(call objects,$(CORE))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/comm-tune: $(call objects,$(wildcard launcher/*.c)) $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LINK) -pie $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/comm_tune.so: $(call objects,$(wildcard spank/*.c) $(PLUGIN_CORE))
	$(CC) $(CFLAGS) $(LINK) -shared -Wl,-z,nodelete $(LDFLAGS) $^ -ldl -o $@

$(BUILD)/tests/test_%: $(call objects,tests/unit/test_%.c tests/unit/fixture.c) $(BUILD)/core.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/tests/exchange: tests/programs/exchange.c
	@mkdir -p $(@D)
	mpicc $(WARNINGS) -O2 $< -o $@

$(BUILD)/tests/%.so: tests/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) -O2 -fPIC -shared $< -ldl -o $@

test-programs: all $(UNIT_TESTS) $(BUILD)/tests/exchange $(BUILD)/tests/saboteur.so

test demo bench:
	@tests/install-packages $@
	@$(MAKE) -s -j$$(nproc) $(if $(filter demo,$@),all,test-programs)
	@BUILD=$(abspath $(BUILD)) tests/$(if $(filter test,$@),run,$@/run)

lint:
	@tests/install-packages lint
	@tests/lint $(COMPILE)

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
