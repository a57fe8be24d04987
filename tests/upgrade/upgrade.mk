# Tests that run the previous release beside this one. They need the repository's history.

$(OUT)/upgrade-tests: $(call objects,tests/runner.c tests/upgrade/*.c) $(HARNESS) $(CORE)
	@echo "  link $@"
	@$(LINK) $$(pkg-config --libs check)

.PHONY: upgrade-test
upgrade-test:
	@$(PACKAGES) install build test git=git
	@tests/tools/previous-release
	@$(AGAIN) all $(OUT)/upgrade-tests
	@$(OUT)/upgrade-tests $(ONLY)
