"""A budget costs speed only where it has to: nowhere if the default plan meets it, and otherwise at the peak."""

from network import Network, NetworkTest, error_of

HOST = ["--imitate", "haswell", "--precision", "fp32"]


def two_scales(batch=1):
    """Winograd's form suits both 3x3 layers. The first sets the peak of memory, and the second is far below it."""
    net = Network((batch, 16, 48, 48))
    x = net.convolve(net.convolve("%x", 16, 32, 1), 32, 32, 3)
    x = net.call(f"nn.max_pool2d({x}, pool_size=[2, 2], strides=[2, 2])")
    net.call(f"nn.global_avg_pool2d({net.convolve(x, 32, 32, 3)})")
    return net


def winograd_layers(report):
    return [step["description"].split(" of ")[0] for step in report["steps"] if "winograd" in step["description"]]


class ThriftTest(NetworkTest):
    def build(self, model, *flags):
        return self.report(model, *HOST, *flags), (self.folder / "net.o").read_bytes()

    def test_budgets_that_the_default_meets_change_nothing(self):
        model = self.save(two_scales())
        report, default = self.build(model)
        self.assertEqual(len(winograd_layers(report)), 2)
        for budgets in (["--max-ram", report["ram_bytes"], "--max-flash", report["flash_bytes"]],
                        ["--max-ram", "1000M", "--max-flash", "1000M"]):
            self.assertEqual(self.build(model, *budgets)[1], default)

    def test_only_the_kernel_at_the_peak_gives_up_winograd(self):
        net = two_scales()
        model, expected = self.save(net), self.expected(net)
        for threads in [], ["--threads", 2]:
            default = self.report(model, *HOST, *threads)
            scratch = max(buffer["bytes"] for buffer in default["buffers"] if buffer["role"] == "scratch")
            for saving in 1, scratch // 2:
                with self.subTest(threads=threads, saving=saving):
                    flags = [*HOST, *threads, "--max-ram", default["ram_bytes"] - saving]
                    report = self.report(model, *flags)
                    self.assertLessEqual(report["ram_bytes"], flags[-1])
                    self.assertEqual(winograd_layers(report), winograd_layers(default)[1:])
            self.assertLess(error_of(self.run_model(model, *flags), expected), 1e-5)

    def test_a_batch_stays_split_when_only_scratch_is_short(self):
        model = self.save(two_scales(batch=8))
        default = self.report(model, *HOST)
        report = self.report(model, *HOST, "--max-ram", default["ram_bytes"] - 1)
        self.assertNotIn("lines", {buffer["role"] for buffer in report["buffers"]})
        self.assertLess(report["workspace_bytes"], default["workspace_bytes"])

    def test_the_samples_of_a_split_batch_are_cut_into_rows(self):
        net = two_scales(batch=3)
        model = self.save(net)
        one_tensor = 32 * 48 * 48 * 4
        flags = [*HOST, "--max-ram", net.sample().nbytes + one_tensor]
        self.assertLess(self.report(model, *flags)["workspace_bytes"], one_tensor)
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-5)

    def test_tight_flash_gives_up_winograd_where_it_gains_least(self):
        model = self.save(two_scales())
        report = self.report(model, *HOST)
        for kept in winograd_layers(report)[:1], []:
            limit = report["flash_bytes"] - 1
            report = self.report(model, *HOST, "--max-flash", limit)
            self.assertLessEqual(report["flash_bytes"], limit)
            self.assertEqual(winograd_layers(report), kept)
