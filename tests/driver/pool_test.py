"""The thread pool, under ThreadSanitizer."""

from command import ROOT, STRICT, CommandTest


class Pool(CommandTest):
    def test_every_task_runs_once_without_a_race(self):
        self.execute(
            "cc",
            *STRICT,
            "-O1",
            "-g",
            "-fsanitize=thread",
            f"-I{ROOT}",
            ROOT / "tests/driver/pool_stress.c",
            ROOT / "runtime_stub/ampc_pool.c",
            "-pthread",
            "-o",
            "stress",
        )
        self.assertEqual(self.execute("./stress").stderr, "")
