VERSION := 0.3.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/comm-tune
SLURMCONFDIR ?= $(if $(filter /usr,$(PREFIX)),,$(PREFIX))/etc/slurm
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
HAVE_LIBFABRIC := $(call has_header,rdma/fi_endpoint.h)
HAVE_CUDA := $(and $(wildcard $(CUDA_HOME)/bin/nvcc),$(call has_header,nccl.h,$(CUDA_FLAGS)))

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wundef -Wvla -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
DEFINES := -D_GNU_SOURCE -DCOMM_TUNE_VERSION='"$(VERSION)"' -DCOMM_TUNE_BINDIR='"$(BINDIR)"' $(if $(HAVE_PMIX),-DHAVE_PMIX)
COMPILE := -std=gnu11 -I. -Iinclude $(DEFINES) $(WARNINGS) $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null) $(PMIX_FLAGS)
HARDEN := -fPIC -fvisibility=hidden -fstack-protector-strong -ffunction-sections -fdata-sections
LINK := -pthread -Wl,-z,relro,-z,now,--gc-sections,--as-needed
LIBS := $(shell pkg-config --libs $(filter-out expat hwloc,$(PACKAGES)) 2>/dev/null) -ldl -lm
WITH_LIBRARY := -L$(BUILD) -lcommtune -Wl,-rpath,'$$ORIGIN/..'
WITH_CUDA := $(CUDA_FLAGS) -L$(CUDA_HOME)/lib64 -L$(NCCL_HOME)/lib -lnccl -lcudart

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
CORE := $(wildcard core/*/*.c core/*/*/*.c)

# The parts of core/ that need only libc and never exit. The plugin and the library link no others.
LIBC_CORE := $(filter $(addsuffix /%,$(addprefix core/,util model config slurm spawn bind task report/finding)),$(CORE))

GPU_PROGRAMS := $(addprefix $(BUILD)/examples/,allreduce_mpi allreduce_pmix producer) $(BUILD)/tests/gpu_bootstrap

.PHONY: all examples format clean
.SECONDARY:
all: $(BUILD)/comm-tune $(BUILD)/libcommtune.so $(BUILD)/commtune.pc $(if $(HAVE_SLURM),$(BUILD)/comm_tune.so)
	$(if $(HAVE_SLURM),,@echo "Skipped the plugin: slurm/spank.h was not found. The launcher does not need it.")
	$(if $(HAVE_PMIX),,@echo "Skipped commtune_init_pmix: pmix.h was not found.")
	$(if $(HAVE_LIBFABRIC),,@echo "Skipped the probes of EFA and Slingshot: libfabric's headers were not found.")

examples: all $(if $(HAVE_CUDA),$(GPU_PROGRAMS))
	$(if $(HAVE_CUDA),,@echo "Skipped the GPU examples: nvcc or nccl.h was not found. Set CUDA_HOME and NCCL_HOME.")

$(BUILD)/needs-met:
	@printf '\043include <%s.h>\n' elfutils/libdwfl expat hwloc infiniband/verbs jansson sodium | $(CC) $(COMPILE) $(CPPFLAGS) -E - >/dev/null || \
		{ echo "A compiler or a library is missing: see Install in README.md." >&2 && exit 1; }
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c Makefile | $(BUILD)/needs-met
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(HARDEN) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/core.a: $(call objects,$(CORE))
$(BUILD)/core-libc.a: $(call objects,$(LIBC_CORE))
$(BUILD)/core.a $(BUILD)/core-libc.a:
	rm -f $@ && $(AR) qcs $@ $^

HELPER_PARTS := $(call objects,$(wildcard launcher/*.c launcher/*/*.c launcher/*/*/*.c lib/*.c)) $(BUILD)/core.a

$(BUILD)/comm-tune: $(HELPER_PARTS)
	$(CC) $(CFLAGS) $(LINK) -pie $(LDFLAGS) $^ $(LIBS) -o $@

# The installed path of comm-tune is compiled in here, so that `make install` can take another prefix than `make` had.
PLUGIN_PARTS := spank/helper.c $(call objects,$(filter-out spank/helper.c,$(wildcard spank/*.c))) $(BUILD)/core-libc.a
link_plugin = $(CC) $(COMPILE) $(HARDEN) $(CPPFLAGS) $(CFLAGS) $(LINK) -shared -Wl,-z,nodelete $(LDFLAGS) $(PLUGIN_PARTS) -ldl -o $(1)

$(BUILD)/comm_tune.so: $(PLUGIN_PARTS)
	$(call link_plugin,$@)

# A thread of the library can outlive the call that started it, so the library is never unloaded.
$(BUILD)/libcommtune.so.1: $(call objects,$(wildcard lib/*.c)) $(BUILD)/core-libc.a lib/libcommtune.map
	$(CC) $(CFLAGS) $(LINK) -shared -Wl,-z,nodelete,-z,defs,-soname,$(@F),--version-script,lib/libcommtune.map $(LDFLAGS) \
		$(filter %.o %.a,$^) -ldl -o $@

$(BUILD)/libcommtune.so: $(BUILD)/libcommtune.so.1
	ln -sf $(<F) $@

fill_pc = sed 's|@INCLUDEDIR@|$(1)|; s|@LIBDIR@|$(2)|; s|@VERSION@|$(VERSION)|' lib/commtune.pc.in

$(BUILD)/commtune.pc: lib/commtune.pc.in Makefile
	@mkdir -p $(@D)
	$(call fill_pc,$(CURDIR)/include,$(abspath $(BUILD))) >$@

$(BUILD)/examples/allreduce_%: examples/allreduce/allreduce_%.c examples/allreduce/allreduce.h $(BUILD)/libcommtune.so
	@mkdir -p $(@D)
	$(if $(filter mpi,$*),mpicc,$(CC)) -O2 -Iinclude $(WARNINGS) $< $(WITH_LIBRARY) $(WITH_CUDA) -o $@

$(BUILD)/examples/producer: examples/producer/producer.cu
	@mkdir -p $(@D)
	$(CUDA_HOME)/bin/nvcc -O2 -std=c++17 $< -o $@

include etc/packaging/install.mk tests/tests.mk tests/fuzz/fuzz.mk

format:
	git ls-files -co --exclude-standard '*.[ch]' '*.cu' | xargs clang-format -i

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
