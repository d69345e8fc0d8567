"""Only `make test-cluster` collects these tests."""

import os

collect_ignore_glob = [] if "CLUSTER_TOOLS" in os.environ else ["test_*.py"]
