.PHONY: graphql-test

# Yoga's plugin and Apollo Server need different versions of @graphql-tools/utils, so each has
# a folder.
graphql-test:
	@$(PACKAGES) install build node=nodejs npm=npm redis-server=redis-server
	@$(AGAIN) all
	@set -e; for package in graphql@16.16.0 @apollo/server@5.5.5 @apollo/client@4.3.8 \
		@urql/core@6.0.4 @urql/exchange-persisted@5.0.1; do \
		tests/tools/npm-install build/graphql $$package; done
	@set -e; for package in graphql@16.16.0 @graphql-tools/utils@10.11.0 graphql-yoga@5.24.6 \
		@graphql-yoga/plugin-apq@3.6.2; do \
		tests/tools/npm-install build/yoga $$package; done
	@node tests/apps/graphql_job.mjs $(OUT)/corral
