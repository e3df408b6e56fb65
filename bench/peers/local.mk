EXTRA_DIST += \
	bench/peers/chart.py bench/peers/checks.py bench/peers/compare.py bench/peers/data.py bench/peers/feed.c \
	bench/peers/install.py bench/peers/limits.c bench/peers/outcome.c bench/peers/outcome.h \
	bench/peers/programs.py bench/peers/report.py bench/peers/ruff.toml bench/peers/trial.py \
	bench/peers/workloads.py \
	bench/peers/contenders/__init__.py bench/peers/contenders/lines.py bench/peers/contenders/opencv.py \
	bench/peers/contenders/ringfeed_arrays.py bench/peers/contenders/ringfeed_tensors.py \
	bench/peers/contenders/with_arrow.py bench/peers/contenders/with_dali.py bench/peers/contenders/with_ffcv.py \
	bench/peers/contenders/with_frames.py bench/peers/contenders/with_grain.py \
	bench/peers/contenders/with_numpy.py bench/peers/contenders/with_spdl.py \
	bench/peers/contenders/with_torch.py bench/peers/contenders/with_torchvision.py \
	bench/peers/contenders/with_webdataset.py \
	tests/python/test_peers.py
