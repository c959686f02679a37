"""Three servers, and workers that pick one at random, under kills and pauses of both."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from cluster import PostgresCase
from harness import PATIENCE, environment, until
from mock_tool import MockTool

SEED = int(os.environ.get("ONCELOG_SEED", "10"))
FAULTS = int(os.environ.get("ONCELOG_FAULTS", "40"))
WORKER = Path(__file__).with_name("roaming_worker.py")


class ChaosTest(PostgresCase):
    def start_worker(self, run, calls):
        job = {"ports": self.ports, "tool_port": self.tool.port, "run": run, "calls": calls}
        worker = subprocess.Popen(
            [sys.executable, "-B", WORKER, json.dumps(job)], env=environment()
        )
        self.addCleanup(worker.wait)
        self.addCleanup(worker.kill)
        return worker

    def test_no_effect_is_repeated_and_none_is_missing(self):
        dice, self.tool = random.Random(SEED), self.enterContext(MockTool())
        servers = self.servers(3, config=self.tool.config())
        self.ports = [server.port for server in servers]
        # Until the faults are over, a job has no end.
        workers = {run: self.start_worker(run, None) for run in ("a", "b", "c")}
        sleepers = []
        for fault in ["kill server", "pause server", "kill worker", "pause worker"] * (FAULTS // 4):
            time.sleep(dice.uniform(0.05, 0.4))
            server, run = dice.choice(servers), dice.choice(list(workers))
            if fault == "kill server":
                server.restart()
            elif fault == "pause server":
                server.signal(signal.SIGSTOP)
                time.sleep(dice.uniform(0.1, 0.8))
                server.signal(signal.SIGCONT)
            else:
                for sleeper in sleepers:
                    sleeper.send_signal(signal.SIGCONT)
                workers[run].send_signal(signal.SIGKILL if "kill" in fault else signal.SIGSTOP)
                sleepers.append(workers[run])
                workers[run] = self.start_worker(run, None)
        for worker in [*workers.values(), *sleepers]:
            worker.kill()
            worker.wait()

        steps = {run: servers[0].view(run)["cursor"]["step"] + 3 for run in workers}
        for worker in [self.start_worker(run, calls) for run, calls in steps.items()]:
            self.assertEqual(worker.wait(PATIENCE), 0)
        wanted = Counter(f"{run}{n}" for run, calls in steps.items() for n in range(calls))
        self.assertEqual(self.tool.effects, wanted, f"ONCELOG_SEED={SEED}")
        # The feed stands still once the last leases have expired.
        until(lambda: not servers[0].get("/v1/runs", status="running")["runs"], "the leases' ends")
        feed = servers[1].feed()
        self.assertTrue([e for e in feed if e["type"] == "tool.settled"], "no fault met a call")
        self.assertEqual(feed, servers[2].feed())
        self.assertEqual(servers[0].post("/v1/verify").ok()["findings"], [])
