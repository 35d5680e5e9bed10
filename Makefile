VERSION := 0.1.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
BUILD ?= build
override BUILD := $(patsubst $(CURDIR)/%,%,$(BUILD))
CUDA_HOME ?= /usr/local/cuda
NCCL_HOME ?= $(CUDA_HOME)

has_header = $(shell printf '\043include <$(1)>\n' | $(CC) $(CPPFLAGS) $(2) -E - >/dev/null 2>&1 && echo yes)
as_system = $(patsubst -I%,-isystem %,$(1))
PACKAGES := expat hwloc jansson libsodium
PMIX_FLAGS := $(call as_system,$(shell pkg-config --cflags pmix 2>/dev/null))
CUDA_FLAGS := -isystem $(CUDA_HOME)/include -isystem $(NCCL_HOME)/include
HAVE_SLURM := $(call has_header,slurm/spank.h)
HAVE_PMIX := $(call has_header,pmix.h,$(PMIX_FLAGS))
HAVE_CUDA := $(and $(wildcard $(CUDA_HOME)/bin/nvcc),$(call has_header,nccl.h,$(CUDA_FLAGS)))

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wundef -Wvla -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
DEFINES := -D_GNU_SOURCE -DCOMM_TUNE_VERSION='"$(VERSION)"' -DCOMM_TUNE_BINDIR='"$(BINDIR)"' $(if $(HAVE_PMIX),-DHAVE_PMIX)
COMPILE := -std=gnu11 -I. -Iinclude $(DEFINES) $(WARNINGS) $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null) $(PMIX_FLAGS)
HARDEN := -fPIC -fvisibility=hidden -fstack-protector-strong -ffunction-sections -fdata-sections
LINK := -pthread -Wl,-z,relro,-z,now,--gc-sections,--as-needed
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -ldl
WITH_LIBRARY := -L$(BUILD) -lcommtune -Wl,-rpath,'$$ORIGIN/..'
WITH_CUDA := $(CUDA_FLAGS) -L$(CUDA_HOME)/lib64 -L$(NCCL_HOME)/lib -lnccl -lcudart

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
base = $(patsubst %,core/base/%.c,$(1))
CORE := $(wildcard core/*/*.c core/*/*/*.c)
# The parts of core/ that need libc alone, and never end the process.
PLUGIN_CORE := $(wildcard core/apply/*.c core/place/*.c) core/exchange/spawn.c core/exchange/ticket.c \
	$(call base,address bitset child clock environment error file finding_kind message options string wishes)
LIBRARY_CORE := $(call base,address clock environment error file socket string)

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_PROGRAMS := $(addprefix $(BUILD)/tests/,exchange bootstrap decide_bench saboteur.so fake_gpu.so)
GPU_PROGRAMS := $(addprefix $(BUILD)/examples/,allreduce_mpi allreduce_pmix producer) $(BUILD)/tests/gpu_bootstrap

.PHONY: all install uninstall examples test-programs test demo bench test-newer test-gpu bench-gpu lint format clean
.SECONDARY:
all: $(BUILD)/comm-tune $(BUILD)/libcommtune.so $(BUILD)/commtune.pc $(if $(HAVE_SLURM),$(BUILD)/comm_tune.so)
	$(if $(HAVE_SLURM),,@echo "Skipped the plugin: slurm/spank.h was not found. The launcher does not need it.")
	$(if $(HAVE_PMIX),,@echo "Skipped commtune_init_pmix: pmix.h was not found.")

examples: all $(if $(HAVE_CUDA),$(GPU_PROGRAMS))
	$(if $(HAVE_CUDA),,@echo "Skipped the GPU examples: nvcc or nccl.h was not found. Set CUDA_HOME and NCCL_HOME.")

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(HARDEN) $(CPPFLAGS) $(CFLAGS) -MMD -c $< -o $@

$(BUILD)/core.a: $(call objects,$(CORE))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/comm-tune: $(call objects,$(wildcard launcher/*.c launcher/*/*.c)) $(BUILD)/core.a
	$(CC) $(CFLAGS) $(LINK) -pie $(LDFLAGS) $^ $(LIBS) -o $@

# The helper's installed path is compiled in here, so that `make install` can take another prefix than `make` had.
PLUGIN_PARTS := spank/helper.c $(call objects,$(filter-out spank/helper.c,$(wildcard spank/*.c)) $(PLUGIN_CORE))
link_plugin = $(CC) $(COMPILE) $(HARDEN) $(CPPFLAGS) $(CFLAGS) $(LINK) -shared -Wl,-z,nodelete $(LDFLAGS) $(PLUGIN_PARTS) -ldl -o $(1)

$(BUILD)/comm_tune.so: $(PLUGIN_PARTS)
	$(call link_plugin,$@)

# A thread of the library can outlive the call that started it, so the library is never unloaded.
$(BUILD)/libcommtune.so.1: $(call objects,$(wildcard lib/*.c) $(LIBRARY_CORE)) lib/libcommtune.map
	$(CC) $(CFLAGS) $(LINK) -shared -Wl,-z,nodelete,-z,defs,-soname,$(@F),--version-script,lib/libcommtune.map $(LDFLAGS) \
		$(filter %.o,$^) -ldl -o $@

$(BUILD)/libcommtune.so: $(BUILD)/libcommtune.so.1
	ln -sf $(<F) $@

fill_pc = sed 's|@INCLUDEDIR@|$(1)|; s|@LIBDIR@|$(2)|; s|@VERSION@|$(VERSION)|' lib/commtune.pc.in

$(BUILD)/commtune.pc: lib/commtune.pc.in Makefile
	@mkdir -p $(@D)
	$(call fill_pc,$(CURDIR)/include,$(abspath $(BUILD))) >$@

install: all
	install -D $(BUILD)/comm-tune -t "$(DESTDIR)$(BINDIR)"
	install -D -m 644 $(BUILD)/libcommtune.so.1 -t "$(DESTDIR)$(LIBDIR)"
	ln -sf libcommtune.so.1 "$(DESTDIR)$(LIBDIR)/libcommtune.so"
	install -D -m 644 include/*.h -t "$(DESTDIR)$(INCLUDEDIR)"
	install -D -m 644 docs/libcommtune.3 -t "$(DESTDIR)$(MANDIR)/man3"
	$(call fill_pc,$(INCLUDEDIR),$(LIBDIR)) | install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/commtune.pc"
ifneq ($(HAVE_SLURM),)
	@$(call link_plugin,$(BUILD)/installed-plugin)
	install -D -m 644 $(BUILD)/installed-plugin "$(DESTDIR)$(LIBDIR)/slurm/comm_tune.so"
endif

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/comm-tune" "$(DESTDIR)$(MANDIR)/man3/libcommtune.3" \
		$(foreach file,commtune.h commtune_mpi.h,"$(DESTDIR)$(INCLUDEDIR)/$(file)") \
		$(foreach file,libcommtune.so libcommtune.so.1 pkgconfig/commtune.pc slurm/comm_tune.so,"$(DESTDIR)$(LIBDIR)/$(file)")

$(BUILD)/examples/allreduce_%: examples/allreduce/allreduce_%.c examples/allreduce/allreduce.h $(BUILD)/libcommtune.so
	@mkdir -p $(@D)
	$(if $(filter mpi,$*),mpicc,$(CC)) -O2 -Iinclude $(WARNINGS) $< $(WITH_LIBRARY) $(WITH_CUDA) -o $@

$(BUILD)/examples/producer: examples/producer/producer.cu
	@mkdir -p $(@D)
	$(CUDA_HOME)/bin/nvcc -O2 -std=c++17 $< -o $@

FIXTURE := $(call objects,tests/unit/fixture.c) $(BUILD)/core.a

$(BUILD)/tests/decide_bench: $(call objects,tests/programs/decide_bench.c) $(FIXTURE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/tests/test_%: $(call objects,tests/unit/test_%.c) $(FIXTURE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/tests/%.so: tests/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) -O2 -fPIC -shared $< -ldl -o $@

$(BUILD)/tests/%: tests/programs/%.c $(BUILD)/libcommtune.so $(wildcard include/*)
	@mkdir -p $(@D)
	mpicc -O2 -Iinclude $(WARNINGS) $< -Wl,--as-needed $(WITH_LIBRARY) $(if $(filter gpu_%,$*),$(WITH_CUDA)) -o $@

test-programs: all $(UNIT_TESTS) $(TEST_PROGRAMS)

test demo bench:
	@tests/install-packages $@
	@$(MAKE) -s -j$$(nproc) $(if $(filter demo,$@),all,test-programs)
	@BUILD=$(abspath $(BUILD)) tests/$(if $(filter test,$@),run,$@/run)

test-newer:
	@tests/install-packages newer
	tests/rig/newer sh -c 'make -s -j$$(nproc) test-programs && bats tests/cluster/launcher.bats tests/cluster/library.bats'

test-gpu: examples test-programs
	BUILD=$(abspath $(BUILD)) tests/gpu/run

bench-gpu: examples test-programs
	BUILD=$(abspath $(BUILD)) tests/bench/run gpu

lint:
	@tests/install-packages lint
	@HAVE_CUDA=$(HAVE_CUDA) tests/lint $(COMPILE) $(CUDA_FLAGS)

format:
	git ls-files -co --exclude-standard '*.[ch]' '*.cu' | xargs clang-format -i

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
