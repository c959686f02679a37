"""The conformance suite of log/, on PostgreSQL."""

import re
import subprocess

from cluster import PostgresCase
from harness import BINARY, environment


class ConformanceTest(PostgresCase):
    def test_every_case_passes(self):
        suite = [BINARY.with_name("oncelog_tests"), "--gtest_filter=Store/Conformance.*"]
        listed = subprocess.check_output([*suite, "--gtest_list_tests"], text=True)
        on_postgres = environment(ONCELOG_TEST_POSTGRES=self.cluster.url())
        done = subprocess.run(suite, env=on_postgres, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        cases = re.findall(r"(\w+)/RocksDb", listed)
        self.assertTrue(cases)
        self.assertEqual(re.findall(r"OK \] \S+\.(\w+)/Postgres", done.stdout), cases)
