"""ampc_model, which makes a cc_library of a neural network."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

# The arguments are ampc-flags, the C compiler's command, `--`, and then ampc's own. The target goes first among ampc's
# options, so that the model's win.
_SCRIPT = """set -euf
asking=()
while [ "$1" != -- ]; do asking+=("$1"); shift; done
target=$("${asking[@]}")
exec "$2" $target "${@:3}"
"""

def _c_command(ctx, toolchain):
    """The command that would compile a C file here, without the file, and its environment."""
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    action = dict(feature_configuration = features, action_name = "c-compile")
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.conlyopts + ctx.attr.copts,
    )
    flags = cc_common.get_memory_inefficient_command_line(variables = variables, **action)
    environment = cc_common.get_environment_variables(variables = variables, **action)
    return [cc_common.get_tool_for_action(**action)] + flags, environment

def _compile_model(ctx):
    toolchain = find_cc_toolchain(ctx)
    command, environment = _c_command(ctx, toolchain)
    arguments = ctx.actions.args()
    arguments.add_all([ctx.file._ampc_flags] + command + ["--", ctx.file._ampc, ctx.file.model])
    arguments.add("-o", ctx.outputs.object)
    arguments.add_all(ctx.files.weights, format_each = "--weights=%s")
    arguments.add_all(ctx.files.policy, format_each = "--policy=%s")
    arguments.add_all(ctx.files.inputs, format_each = "--input=%s")
    written = [ctx.outputs.object, ctx.outputs.header]
    for option, file in [("--report", ctx.outputs.report), ("--weights-out", ctx.outputs.weights_out)]:
        if file:
            arguments.add(option, file)
            written.append(file)
    files = ctx.attr.weights + ctx.attr.inputs + ctx.attr.data
    arguments.add_all([ctx.expand_location(option, files) for option in ctx.attr.options])
    read = ctx.files.model + ctx.files.weights + ctx.files.policy + ctx.files.inputs + ctx.files.data
    ctx.actions.run_shell(
        command = _SCRIPT,
        arguments = [arguments],
        inputs = depset(read + [ctx.file._ampc, ctx.file._ampc_flags], transitive = [toolchain.all_files]),
        outputs = written,
        env = environment,
        use_default_shell_env = True,
        mnemonic = "Ampc",
        progress_message = "Compiling model %s" % ctx.file.model.short_path,
    )

_ampc_compile = rule(
    _compile_model,
    attrs = {
        "model": attr.label(allow_single_file = True, mandatory = True),
        "weights": attr.label_list(allow_files = True),
        "policy": attr.label(allow_single_file = True),
        "inputs": attr.label_list(allow_files = True),
        "data": attr.label_list(allow_files = True),
        "options": attr.string_list(),
        "copts": attr.string_list(),
        "object": attr.output(),
        "header": attr.output(),
        "report": attr.output(),
        "weights_out": attr.output(),
        "_ampc": attr.label(default = "@ampc_tools//:ampc", allow_single_file = True, cfg = "exec"),
        "_ampc_flags": attr.label(default = "@ampc_tools//:ampc-flags", allow_single_file = True, cfg = "exec"),
    },
    fragments = ["cpp"],
    toolchains = use_cc_toolchain(),
)

def ampc_model(name, model, visibility = None, **attributes):
    """Makes the cc_library `name`, whose header is `name.h`, for the machine that the C toolchain compiles for.

    Args:
      name: The library's name, and the prefix of its C names.
      model: The model's file.
      visibility: That of the library.
      **attributes: weights, policy, inputs, data, options, copts, report and weights_out, which docs/build-systems.md
          describes, and those that every rule has.
    """
    folder = "ampc/" + name
    object, header = ["%s/%s.%s" % (folder, name, extension) for extension in ["o", "h"]]
    _ampc_compile(name = name + "_ampc", model = model, object = object, header = header, **attributes)
    cc_library(
        name = name,
        srcs = [object],
        hdrs = [header],
        includes = [folder],
        linkstatic = True,
        visibility = visibility,
        **{key: attributes[key] for key in ["tags", "testonly", "target_compatible_with"] if key in attributes}
    )
