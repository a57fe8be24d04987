# Tests of the files in conf that other programs read.

$(OUT)/deploy-tests: $(call objects,tests/runner.c tests/deploy/*.c) $(HARNESS) $(CORE)
	@echo "  link $@"
	@$(LINK) $$(pkg-config --libs check)

.PHONY: deploy-test
deploy-test:
	@$(PACKAGES) install build test prometheus=prometheus
	@$(AGAIN) all $(OUT)/deploy-tests
	@$(OUT)/deploy-tests $(ONLY)
