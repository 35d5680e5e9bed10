# Installation, the source archive, and the packages.
.PHONY: install uninstall dist deb rpm

ARCHIVE := comm-tune-$(VERSION)
SOURCES := .ci .clang-format .clang-tidy CONTRIBUTING.md LICENSE Makefile README.md core docs etc examples include \
	launcher lib spank tests
MANUALS := $(notdir $(wildcard docs/man/*))
manual_path = $(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)
SITE_FILE = $(DESTDIR)$(SLURMCONFDIR)/comm-tune.conf
# Its name sorts after pyxis.conf.
DROP_IN = $(DESTDIR)$(SLURMCONFDIR)/plugstack.conf.d/spank-comm-tune.conf
CONFIG_ARGUMENT = $(if $(filter /etc/slurm,$(SLURMCONFDIR)),, config=$(SLURMCONFDIR)/comm-tune.conf)

# A site's own edits are never overwritten.
install: all
	install -D $(BUILD)/comm-tune -t "$(DESTDIR)$(BINDIR)"
	install -D -m 644 $(BUILD)/libcommtune.so.1 -t "$(DESTDIR)$(LIBDIR)"
	ln -sf libcommtune.so.1 "$(DESTDIR)$(LIBDIR)/libcommtune.so"
	install -D -m 644 include/*.h -t "$(DESTDIR)$(INCLUDEDIR)"
	$(call fill_pc,$(INCLUDEDIR),$(LIBDIR)) >$(BUILD)/installed.pc
	install -D -m 644 $(BUILD)/installed.pc "$(DESTDIR)$(LIBDIR)/pkgconfig/commtune.pc"
	$(foreach page,$(MANUALS),install -D -m 644 docs/man/$(page) "$(call manual_path,$(page))" &&) true
	install -D -m 644 README.md -t "$(DESTDIR)$(DOCDIR)"
	install -D -m 644 docs/*.* -t "$(DESTDIR)$(DOCDIR)/docs"
	install -D -m 644 etc/completion.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/comm-tune"
ifneq ($(HAVE_SLURM),)
	@$(call link_plugin,$(BUILD)/installed-plugin)
	install -D -m 644 $(BUILD)/installed-plugin "$(DESTDIR)$(LIBDIR)/slurm/comm_tune.so"
	[ -e "$(SITE_FILE)" ] || install -D -m 644 etc/comm-tune.conf "$(SITE_FILE)"
	sed 's|@PLUGIN@|$(LIBDIR)/slurm/comm_tune.so$(CONFIG_ARGUMENT)|' etc/plugstack.conf.in >$(BUILD)/installed.conf
	[ -e "$(DROP_IN)" ] || install -D -m 644 $(BUILD)/installed.conf "$(DROP_IN)"
	@echo "To load the plugin, plugstack.conf needs: include $(SLURMCONFDIR)/plugstack.conf.d/*.conf"
endif
	rm -f $(BUILD)/installed*

# The drop-in goes first: a required plugin that is missing breaks srun.
uninstall:
	[ ! -e "$(DROP_IN)" ] || if grep -q '^required [^ ]*$(CONFIG_ARGUMENT)$$' "$(DROP_IN)"; then rm "$(DROP_IN)"; \
		else mv "$(DROP_IN)" "$(DROP_IN).removed"; fi
	! cmp -s etc/comm-tune.conf "$(SITE_FILE)" || rm "$(SITE_FILE)"
	rm -f "$(DESTDIR)$(BINDIR)/comm-tune" "$(DESTDIR)$(DATADIR)/bash-completion/completions/comm-tune" \
		$(foreach page,$(MANUALS),"$(call manual_path,$(page))") \
		$(foreach file,README.md $(wildcard docs/*.*),"$(DESTDIR)$(DOCDIR)/$(file)") \
		$(foreach file,$(notdir $(wildcard include/*.h)),"$(DESTDIR)$(INCLUDEDIR)/$(file)") \
		$(foreach file,libcommtune.so libcommtune.so.1 pkgconfig/commtune.pc slurm/comm_tune.so,"$(DESTDIR)$(LIBDIR)/$(file)")

dist:
	@mkdir -p $(BUILD)
	tar --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ --transform='s|^|$(ARCHIVE)/|' \
		-czf $(BUILD)/$(ARCHIVE).tar.gz $(SOURCES)

deb rpm: dist
	@tests/install-packages $@
	etc/packaging/build $@ $(VERSION) $(abspath $(BUILD))
