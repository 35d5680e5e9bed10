# The tests' programs and commands. docs/testing.md describes them.
.PHONY: test-programs test demo bench soak test-apps test-newer test-gpu bench-gpu lint

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_PROGRAMS := $(addprefix $(BUILD)/tests/,exchange patterns stall bootstrap simulated_agents plan_bench signal_injector.so binder.so fake_gpu.so fake_verbs.so container.so \
	site_options.so exchange-mpich other-version)

FIXTURE := $(call objects,tests/unit/fixture.c) $(BUILD)/core.a

$(BUILD)/tests/plan_bench $(BUILD)/tests/simulated_agents: $(BUILD)/tests/%: $(call objects,tests/programs/%.c) $(FIXTURE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/tests/test_%: $(call objects,tests/unit/test_%.c) $(FIXTURE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBS) -lcmocka -o $@

$(BUILD)/tests/test_fabric_soak: LINK += -Wl,--wrap=link_test_start

$(BUILD)/tests/test_log: $(call objects,$(filter-out %/stats.c,$(wildcard launcher/stats/*.c)))
$(BUILD)/tests/test_sweep: $(call objects,launcher/bench/candidates.c)

$(BUILD)/tests/fake_gpu.so: $(wildcard tests/programs/fake_gpu/*)
	@mkdir -p $(@D)
	$(CC) $(COMPILE) -O2 -fPIC -shared $(filter %.c,$^) -o $@

$(BUILD)/tests/other-version: core/rpc/version.c $(HELPER_PARTS)
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CFLAGS) -DPROTOCOL_VERSION=9999 $(LINK) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/tests/exchange-mpich: tests/programs/exchange.c
	@mkdir -p $(@D)
	mpicc.mpich -O2 $(WARNINGS) $< -o $@

$(BUILD)/tests/%.so: tests/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) -O2 -fPIC -shared $< -ldl -o $@

$(BUILD)/tests/%: tests/programs/%.c $(BUILD)/libcommtune.so $(wildcard include/*)
	@mkdir -p $(@D)
	mpicc -O2 -Iinclude $(WARNINGS) $< -Wl,--as-needed $(WITH_LIBRARY) $(if $(filter gpu_%,$*),$(WITH_CUDA)) -o $@

test-programs: all $(UNIT_TESTS) $(TEST_PROGRAMS)

test soak:
	@tests/install-packages test
	@$(MAKE) -s -j$$(nproc) test-programs fuzz-programs
	@BUILD=$(abspath $(BUILD)) $(if $(filter soak,$@),SOAK=1 JOBS=1 tests/run 'soak|sanitized|fuzz',tests/run)

demo bench:
	@tests/install-packages $@
	@$(MAKE) -s -j$$(nproc) $(if $(filter demo,$@),all,test-programs)
	@BUILD=$(abspath $(BUILD)) tests/$@/run

test-apps:
	@tests/install-packages test
	@$(MAKE) -s -j$$(nproc) test-programs
	@BUILD=$(abspath $(BUILD)) WITH_APPS=1 JOBS=1 tests/run tests/apps/

test-newer:
	@tests/install-packages newer
	tests/newer

test-gpu: examples test-programs
	BUILD=$(abspath $(BUILD)) tests/gpu/run

bench-gpu: examples test-programs
	BUILD=$(abspath $(BUILD)) tests/bench/run gpu_launch gpu_watcher gpu gpu_agreement gpu_sweep

lint:
	@tests/install-packages lint
	@HAVE_CUDA=$(HAVE_CUDA) tests/lint $(COMPILE) $(CUDA_FLAGS)
