"""Finds the installed ampc. Its programs are inputs of each model, so that installing another rebuilds them."""

def _find_tools(context):
    names = ["ampc", "ampc-flags"]
    for name in names:
        path = context.which(name)
        if not path:
            fail("%s is not on the PATH; install ampc, or give Bazel --repo_env=PATH=..." % name)
        context.symlink(path, name)
    context.file("BUILD.bazel", "exports_files(%r)\n" % names)

ampc_tools = repository_rule(_find_tools, environ = ["PATH"], local = True)

def _declare_tools(_context):
    ampc_tools(name = "ampc_tools")

tools = module_extension(_declare_tools)
