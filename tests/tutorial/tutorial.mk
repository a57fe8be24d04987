# Runs the commands of docs/tutorial.md, and compares what they print with the page.

.PHONY: tutorial-test
tutorial-test:
	@$(PACKAGES) install build python3=python3 curl=curl openssl=openssl redis-server=redis-server \
		redis-cli=redis-tools
	@$(AGAIN) all
	@python3 -B tests/tutorial/run.py docs/tutorial.md
