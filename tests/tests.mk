# The targets that docs/contributing.md describes.

HARNESS := $(call objects,tests/harness/*.c)
AGAIN := $(MAKE) --no-print-directory -j$$(nproc)

$(OUT)/tests: $(call objects,tests/runner.c tests/unit/*.c tests/scenario/*.c tests/wild/*.c) $(HARNESS) $(CORE)
	@echo "  link $@"
	@$(LINK) $$(pkg-config --libs check)

$(OUT)/corral-starved: $(call objects,src/main.c tests/tools/failing_allocations.c) $(CORE)
	@$(LINK) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

$(OUT)/demo: $(call objects,tests/tools/demo.c) $(HARNESS) $(CORE)
	@$(LINK)

$(OUT)/reference: $(call objects,tests/tools/reference.c) $(CORE)
	@$(LINK)

$(OUT)/floor: $(call objects,tests/bench/floor.c)
	@$(LINK)

$(OUT)/relay: $(call objects,tests/bench/relay.c)
	@$(LINK)

.PHONY: demo test chaos mutants soak coverage reference lint format conformance browser-test fuzz bench

demo:
	@$(PACKAGES) install build demo
	@$(AGAIN) all $(OUT)/demo
	@$(OUT)/demo

test:
	@$(PACKAGES) install build test
	@$(AGAIN) all $(OUT)/tests $(OUT)/corral-starved
	@TSAN_OPTIONS="halt_on_error=1 atexit_sleep_ms=0" $(OUT)/tests $(ONLY)

chaos:
	@RUN_FOR=$${RUN_FOR:-600} SEED=$${SEED:-$$$$} $(MAKE) --no-print-directory test ONLY=scenario/chaos

soak:
	@RUN_FOR=$${RUN_FOR:-1200} $(MAKE) --no-print-directory test ONLY=scenario/soak

mutants:
	@$(PACKAGES) install build test
	@tests/tools/mutants

coverage:
	@$(MAKE) --no-print-directory test OUT=build/coverage CFLAGS='-O1 -g --coverage -fprofile-update=atomic'
	@gcov -n build/coverage/objects/src/*.o build/coverage/objects/src/*/*.o | tail -n 1

reference: $(OUT)/reference
	@$(OUT)/reference docs/reference

C_FILES = $(wildcard src/*.c src/*/*.[ch] tests/*.[ch] tests/*/*.[ch])

format:
	@clang-format -i $(C_FILES)

lint:
	@$(PACKAGES) install build lint
	@$(AGAIN) lint-everything

.PHONY: lint-everything
lint-everything: $(OUT)/reference $(patsubst %.c,build/lint/%.ok,$(filter %.c,$(C_FILES)))
	@clang-format --dry-run -Werror $(C_FILES)
	@tests/tools/layers
	@tests/tools/circles build/lint
	@rm -rf build/lint/reference && mkdir build/lint/reference && $(OUT)/reference build/lint/reference
	@diff -ru docs/reference build/lint/reference || { echo 'Run "make reference".' && false; }
	@echo "lint passed"

build/lint/%.ok: %.c $(filter %.h,$(C_FILES)) $(wildcard .clang-tidy tests/.clang-tidy) | $(EMBEDDED)
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) -Werror -c -o $(@:.ok=.o) $<
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) 2>$@.log || { cat $@.log && false; }
	@touch $@

conformance:
	@$(PACKAGES) install build conformance
	@$(AGAIN) all
	@tests/tools/npm-install build/conformance http-cache-tests@0.4.5
	@node tests/conformance/run.mjs $(OUT)/corral build/conformance/node_modules/http-cache-tests

browser-test:
	@$(PACKAGES) install build browser
	@$(AGAIN) all
	@tests/tools/npm-install build/browser playwright-core@1.48
	@node tests/browser/run.mjs $(OUT)/corral build/browser

$(OUT)/fuzz-%: $(OUT)/objects/tests/fuzz/%.o $(call objects,tests/fuzz/common.c) $(CORE)
	@$(LINK) -fsanitize=fuzzer

FUZZERS := $(filter-out common,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
.SECONDARY: $(call objects,tests/fuzz/*.c)
fuzz:
	@$(PACKAGES) install build fuzz
	@$(AGAIN) CC=clang OUT=build/fuzz SANITIZE=address,undefined EXTRA=-fsanitize=fuzzer-no-link \
		$(FUZZERS:%=build/fuzz/fuzz-%)
	@tests/fuzz/run $(or $(ONLY),$(FUZZERS))

bench:
	@$(PACKAGES) install build bench
	@$(AGAIN) all $(OUT)/floor $(OUT)/relay
	@tests/tools/previous-release
	@python3 -B tests/bench/run.py $(ONLY)
