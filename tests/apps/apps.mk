.PHONY: django-test

# Debian's modules are for Debian's interpreter, whichever python3 comes first in PATH.
django-test:
	@$(PACKAGES) install build redis-server=redis-server deb=python3-djangorestframework \
		deb=python3-djangorestframework-simplejwt deb=python3-gunicorn
	@$(AGAIN) all
	@/usr/bin/python3 -B tests/apps/django_job.py
