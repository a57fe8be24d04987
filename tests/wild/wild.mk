# make wild   random clients against a wild origin; tests/wild/wild.c lists its variables.

.PHONY: wild
wild:
	@RUN_FOR=$${RUN_FOR:-600} SEED=$${SEED:-$$$$000} $(MAKE) --no-print-directory test ONLY=wild/wild
