dist_man_MANS += man/ringfeed.1 man/ringfeed-formats.5
