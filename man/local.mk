dist_man_MANS += man/ringfeed.1 man/ringfeed-formats.5

library_pages = \
	man/rf_batch_data.3 \
	man/rf_error.3 \
	man/rf_field.3 \
	man/rf_loader_next.3 \
	man/rf_loader_open.3 \
	man/rf_loader_origins.3 \
	man/rf_loader_progress.3 \
	man/rf_loader_save.3 \
	man/rf_loader_set_epoch.3 \
	man/rf_loader_skip.3 \
	man/rf_loader_stats.3 \
	man/rf_loader_try_next.3 \
	man/rf_options.3 \
	man/rf_pack.3 \
	man/rf_reader_open.3 \
	man/rf_replay_create.3 \
	man/rf_replay_push.3 \
	man/rf_replay_sample.3 \
	man/rf_replay_save.3 \
	man/rf_source_from_replay.3 \
	man/rf_sample_attach.3 \
	man/rf_sample_carry.3 \
	man/rf_sample_data.3 \
	man/rf_sample_value.3 \
	man/rf_snapshot.3 \
	man/rf_source_apply.3 \
	man/rf_source_collate.3 \
	man/rf_source_concat.3 \
	man/rf_source_describe.3 \
	man/rf_source_filter.3 \
	man/rf_source_from_arrays.3 \
	man/rf_source_from_arrow.3 \
	man/rf_source_from_iterable.3 \
	man/rf_source_from_map.3 \
	man/rf_source_open.3 \
	man/rf_source_transform.3 \
	man/rf_state_describe.3 \
	man/rf_supervisor_run.3 \
	man/rf_version.3

dist_man_MANS += man/ringfeed-augment.7
dist_man_MANS += man/ringfeed.7 man/ringfeed-python.7 man/ringfeed-stages.7 man/ringfeed-stores.7 $(library_pages)
dist_man_MANS += man/ringfeed-manifest.5 man/ringfeed-packed.5 man/ringfeed-replay.5 man/ringfeed-state.5

# A page is found under every name in its NAME section. This prints each link that takes, after its target.
page_links = (cd $(srcdir) && awk -f man/names.awk $(library_pages)) | while read -r page name; do \
		test "$$page" = "$$name" || echo "$$(echo $$page | sed '$(transform)').3 $$(echo $$name | sed '$(transform)').3"; \
	done

install-data-hook:
	$(page_links) | while read -r page link; do \
		rm -f "$(DESTDIR)$(man3dir)/$$link" && $(LN_S) "$$page" "$(DESTDIR)$(man3dir)/$$link" || exit; \
	done

uninstall-hook:
	$(page_links) | while read -r page link; do rm -f "$(DESTDIR)$(man3dir)/$$link" || exit; done

EXTRA_DIST += man/names.awk
