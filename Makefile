# make            an optimised build/corral; installs nothing
# make demo       a stampede, with and without corral
# make test       unit and scenario tests; SANITIZE=address,undefined or thread runs them sanitized
# make install    honours PREFIX and DESTDIR
# docs/contributing.md lists the rest: lint, conformance, browser-test, fuzz, bench, soak, deb.

PREFIX ?= /usr/local
CFLAGS ?= -O3 -g -flto=auto
comma := ,
VERSION := $(shell sed -n 's/.*CORRAL_VERSION "\(.*\)"/\1/p' src/base/version.h)
OUT := build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
PACKAGES := conf/debian/packages

LIBRARIES := libevent_core libcurl hiredis jansson jose libnghttp2 openssl zlib
WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wshadow -Wconversion -Wformat=2 -Wvla \
	-Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wwrite-strings \
	-Wno-missing-field-initializers
ifdef SANITIZE
override CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=$(SANITIZE) -fno-sanitize-recover=all $(EXTRA)
else
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection)
endif

# llhttp is a library on newer systems, and three C files in node-llhttp on older ones.
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo found),found)
LIBRARIES += libllhttp
else
LLHTTP := $(patsubst %/llhttp/llhttp.c,%,$(firstword \
	$(wildcard /usr/share/llhttp/llhttp.c build/llhttp/usr/share/llhttp/llhttp.c)))
LLHTTP_FLAGS := -isystem $(LLHTTP)/include/llhttp -DLLHTTP_STRICT_MODE=1
LLHTTP_OBJECTS := $(patsubst %,$(OUT)/objects/llhttp/%.o,llhttp api http)
endif

SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -Isrc -Itests -Ibuild/embedded $(LLHTTP_FLAGS) \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null))
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(HARDENING) $(CFLAGS) -fPIE -fno-plt -pthread
LINK = $(CC) $(HARDENING) $(CFLAGS) $(LDFLAGS) -pie -Wl,-z,relro,-z,now,--as-needed -pthread -o $@ \
	$(filter %.o,$^) $(shell pkg-config --libs $(LIBRARIES)) -lm

objects = $(patsubst %.c,$(OUT)/objects/%.o,$(wildcard $(1)))
CORE := $(call objects,src/*/*.c) $(LLHTTP_OBJECTS)

.PHONY: all libraries install uninstall deb clean
all: $(OUT)/corral

libraries:
	@$(PACKAGES) check build

$(OUT)/corral: $(call objects,src/main.c) $(CORE)
	@echo "  link $@"
	@$(LINK)

$(OUT)/objects/%.o: %.c | libraries
	@echo "  cc   $<"
	@mkdir -p $(@D)
	@$(COMPILE) $(WARNINGS) -MMD -MP -c -o $@ $<

$(OUT)/objects/llhttp/%.o: $(LLHTTP)/llhttp/%.c | libraries
	@echo "  cc   $<"
	@mkdir -p $(@D)
	@$(COMPILE) -w -c -o $@ $<

# Scripts and the status page are built in, as lists of bytes for a C array.
EMBEDDED := $(patsubst src/%,build/embedded/%.bytes,$(wildcard src/*/*.lua src/*/*.html src/*/*.js src/*/*.css))
$(call objects,src/fleet/*.c src/admin/*.c): $(EMBEDDED)
build/embedded/%.bytes: src/%
	@mkdir -p $(@D)
	@od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

install: all
	install -D -m 755 $(OUT)/corral $(DESTDIR)$(PREFIX)/bin/corral
	install -D -m 644 docs/corral.1 $(DESTDIR)$(PREFIX)/share/man/man1/corral.1
	for file in README.md proxy.conf.example docs/*.* docs/reference/* conf/*.* conf/container/*; do \
		install -D -m 644 $$file $(DESTDIR)$(PREFIX)/share/doc/corral/$$file || exit; done

uninstall:
	rm -rf $(addprefix $(DESTDIR)$(PREFIX)/,bin/corral share/man/man1/corral.1 share/doc/corral)

deb:
	@$(PACKAGES) install build deb
	@$(MAKE) --no-print-directory -j$$(nproc) all
	@conf/debian/build $(VERSION)

clean:
	rm -rf build

-include tests/tests.mk $(wildcard tests/*/*.mk)
-include $(shell find $(OUT)/objects -name '*.d' 2>/dev/null)
