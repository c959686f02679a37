"""The examples of the README and the docs, run as they are printed."""

import json
import re
import subprocess
import sys

from harness import PATIENCE, ROOT, Case, check_clean, intent, oncelog, path_of, user

ADDRESS = "127.0.0.1:7447"
TABLES = {"tools", "tokens", "tls", "retention", "notify", "prices", "redact"}


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page(name), re.MULTILINE | re.DOTALL)


def definitions(name):
    defined = {}
    exec("".join(blocks(name, "python")), defined)
    return defined


def exchanges(name):
    """Each `$ command` with the output shown for it. An open quote goes on over lines."""
    pattern = r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:(?!\$ ).*\n)*)"
    return re.findall(pattern, "".join(blocks(name, "console")), re.MULTILINE)


class ExampleTest(Case):
    def replay(self, name):
        """Runs a page's commands in one shell. In their output, `…` stands for any text."""
        server = self.serve()
        shown = exchanges(name)
        self.assertTrue(shown)
        script = "".join(f"{command}\nprintf '\\0'\n" for command, _ in shown)
        self.assertLessEqual(set(re.findall(r"://([^/\s]+)", script)), {ADDRESS})
        done = subprocess.run(
            ["sh", "-ec", script.replace(ADDRESS, f"127.0.0.1:{server.port}")],
            env=server.shell_environment(),
            cwd=server.directory,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            check=False,
        )
        check_clean(done.stderr)
        self.assertEqual(done.returncode, 0, done.stderr)
        for (command, wanted), output in zip(shown, done.stdout.split("\0")[:-1], strict=True):
            pattern = ".*".join(map(re.escape, wanted.strip().split("…")))
            self.assertRegex(output.strip(), rf"\A{pattern}\Z", command)

    def test_the_readme_recovers_a_crash(self):
        self.replay("README.md")

    def test_the_readmes_examples_share_no_run(self):
        """A reader tries them on one server, and curl's counts on the epoch 1."""
        (by_python,) = re.findall(r'log\.run\("([^"]+)"', "".join(blocks("README.md", "python")))
        (by_curl,) = re.findall(r"/v1/runs/(\S+)", "".join(blocks("README.md", "console")))
        self.assertNotEqual(by_python, by_curl)

    def test_one_turn_with_a_provider(self):
        self.replay("docs/reference/formats.md")

    def test_the_workers_loop(self):
        self.replay("docs/reference/api.md")

    def test_search_and_statistics(self):
        self.replay("docs/reference/search.md")

    def test_erasing_a_run(self):
        self.replay("docs/how-to/erase.md")

    def test_each_features_page(self):
        names = {path.name for path in (ROOT / "docs/reference/features").glob("*.md")}
        self.assertTrue(names)
        for name in sorted(names):
            with self.subTest(name):
                self.replay(f"docs/reference/features/{name}")

    def test_the_example_probe_finds_a_payment_and_seals_out_a_late_one(self):
        directory = self.scratch()
        (directory / "ledger.py").write_text(blocks("docs/how-to/write-a-probe.md", "python")[0])
        config = blocks("docs/how-to/write-a-probe.md", "toml")[0] + "probe_timeout_ms = 60000\n"
        server = self.serve(config, directory=directory)

        def pay(view):
            code = f"import ledger; print(ledger.pay({view['key']!r}, {view['attempt']}, 500))"
            return subprocess.check_output([sys.executable, "-c", code], cwd=directory) == b"True\n"

        server.resume("r")
        paid, delayed = (server.ask("r", 1, call, "pay") for call in ("paid", "delayed"))
        self.assertTrue(pay(paid))
        server.resume("r", take_over=True)
        self.assertEqual(server.ask("r", 2, "paid", "pay")["content"], "Paid 500 cents.")
        self.assertFalse(pay(delayed))
        self.assertTrue(pay(server.ask("r", 2, "delayed", "pay")))

    def test_the_example_configuration_is_taken(self):
        server = self.serve(blocks("docs/reference/configuration.md", "toml")[0])
        reply = server.append("r", intent("a", "charge"), intent("b", "files.read"))
        self.assertEqual([call["repeat"] for call in reply["calls"]], ["keyed", "safe"])

    def test_hashes_are_laid_out_as_described(self):
        event_hash = definitions("docs/internals/storage.md")["event_hash"]
        server = self.serve()
        server.append("é", {**user("old"), "meta": {"line": 1}}, imported=True)
        server.ask("é", server.resume("é")["epoch"], "a", repeat="keyed")
        server.ask("é", 1, "b", approval=True)
        events = server.get(path_of("é", "export"))["events"]
        self.assertEqual((len(events), "decided" in events[-1]), (5, True))
        previous = bytes(32)
        for event in events:
            data, meta = (
                json.dumps(event[part], separators=(",", ":")) if part in event else ""
                for part in ("data", "meta")
            )
            previous = event_hash(previous, event, data, meta)
            self.assertEqual(previous.hex(), event["hash"])

    def test_keys_are_derived_as_described(self):
        key = definitions("docs/internals/storage.md")["key"]
        server = self.serve()
        calls = server.append("é", intent("a", "pay", {"z": [1.0], "a": 2}), intent("b"))["calls"]
        first = server.events("é")[0]["hash"]
        self.assertEqual(
            [call["key"] for call in calls],
            [
                key("é", first, 1, "pay", '{"z":[1.0],"a":2}'),
                key("é", first, 2, "send", "null"),
            ],
        )


class ReferenceTest(Case):
    """What the server offers has its line in the docs."""

    def mentions(self, name, words):
        self.assertTrue(words)
        text = page(name)
        self.assertEqual([word for word in words if f"`{word}`" not in text], [])

    def test_routes_and_errors(self):
        spec = self.serve().get("/openapi.json")
        routes = [f"{verb.upper()} {path}" for path, item in spec["paths"].items() for verb in item]
        self.mentions("docs/reference/api.md", routes)
        codes = spec["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]
        self.mentions("docs/reference/api.md", codes)

    def test_metrics(self):
        text = self.serve().request("GET", "/metrics").body.decode()
        self.mentions("docs/reference/operations.md", re.findall(r"# TYPE (\S+)", text))

    def test_configuration_keys(self):
        file = self.scratch() / "oncelog.toml"
        for table in (
            "",
            "tools.a.",
            "tools.a.lookup.",
            "notify.a.",
            "prices.a.",
            "tokens.a.",
            "tls.",
            "retention.",
            "redact.",
        ):
            file.write_text(f"{table}unknown = 1")
            flags = ("--config", file, "--data", ":memory:", "--listen", "127.0.0.1:0")
            keys = oncelog("serve", *flags).stderr.split("the keys here are: ")[1].strip()
            self.mentions("docs/reference/configuration.md", set(keys.split(", ")) - TABLES)
