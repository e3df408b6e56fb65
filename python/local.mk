# pip builds the Python package, from the same sources. These go into the tarball whole, less what running them leaves.
EXTRA_DIST += MANIFEST.in pyproject.toml ruff.toml setup.py python tests/python bench/peers bench/python bench/storage

dist-hook:
	cd $(distdir) && chmod -R u+w . && \
		find . \( -name __pycache__ -o -name '*.egg-info' -o -name '*.so' \) -prune -exec rm -rf {} +
