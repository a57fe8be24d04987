# make advice-test   follows corral's advice for three real applications and for traps; it takes five minutes.

.PHONY: advice-test
advice-test:
	@$(PACKAGES) install build node=nodejs npm=npm deb=python3-djangorestframework \
		deb=python3-djangorestframework-simplejwt deb=python3-gunicorn
	@$(AGAIN) all
	@tests/tools/npm-install build/apps json-server@0.17.4
	@tests/tools/npm-install build/apps verdaccio@5.33.0
	@/usr/bin/python3 -B tests/apps/advised_apps.py $(ONLY)
