// The shapejit command line.
#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "commands.hpp"

namespace shapejit::cli {
namespace {

std::string operator_help() {
  std::string help = "Operators and their keys:";
  for (const Operator* op : operators()) help.append("\n  ").append(op->name).append(" ").append(op->keys);
  return help +
         "\nAny operator also takes [heap_bytes=], and for a tensor NAME [NAME.strides=] [NAME.offset=] [NAME.base=] "
         "[NAME.dtype=]";
}

void add_common(CLI::App& command, Request& request) {
  command.add_option("--device", request.device, "Where kernels run (SHAPEJIT_DEVICE)")
      ->transform(CLI::IsMember({"cuda", "emulator"}, CLI::ignore_case));
  command.add_option("--cache-dir", request.cache_dir, "The kernel cache (SHAPEJIT_CACHE_DIR)");
  command.add_flag("--json", request.json, "Report as JSON");
}

CLI::Option* add_ranks(CLI::App& command, Request& request, const char* help) {
  return command.add_option("--ranks", request.ranks, help)
      ->check(CLI::Range(1, 64))
      ->each([&request](const std::string& /*value*/) { request.ranks_given = true; });
}

void add_shape(CLI::App& command, Request& request) {
  command.add_option("operator", request.op, "The operator's name, or a shape list")->required();
  command.add_option("keys", request.keys, "The shape, as KEY=VALUE");
  command.add_option("--from", request.from, "The shape list or bundle that defines your operator");
  add_ranks(command, request, "Ranks, as threads that share one device");
  command.footer(operator_help());
  add_common(command, request);
}

void add_problem(CLI::App& command, Request& request) {
  add_shape(command, request);
  command.add_option("--plan", request.plan, "The candidate plan to use");
}

void add_archs(CLI::App& command, Request& request) {
  command.add_option("--arch", request.archs, "Such as sm_80,sm_90; by default this GPU's")
      ->delimiter(',')
      ->allow_extra_args(false);
}

// An empty value, as from a shell variable that is unset, would pass for an option that was not given.
void refuse_empty_values(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    if (option->get_expected_min() > 0)
      option->check([](const std::string& value) -> std::string {
        return value.empty() ? "is empty; give it a value, or leave it out" : "";
      });
  }
  for (CLI::App* below : command.get_subcommands({})) refuse_empty_values(*below);
}

int dispatch(int argc, char** argv) {
  Request request;
  int status = 0;
  CLI::App app("Shape-specialised CUDA kernels", "shapejit");
  app.set_version_flag("--version", version());
  app.require_subcommand(1);
  const auto add_command = [&](const char* name, const char* help, int (*command)(const Request&),
                               CLI::App* parent = nullptr) -> CLI::App& {
    return *(parent != nullptr ? parent : &app)->add_subcommand(name, help)->callback([&status, &request, command] {
      // With the default of 8 hardware queues, threads that share a GPU can be queued behind each other. The doctor's
      // ranks are processes, and each queue makes their contexts slower to create.
      ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", command == doctor ? "2" : "32", 0);
      status = command(request);
    });
  };

  CLI::App& run_command = add_command("run", "Run an operator once and check it against the host reference", run);
  add_problem(run_command, request);
  run_command.add_option("--input", request.inputs, "NAME=FILE.npy, in place of a random input")
      ->allow_extra_args(false);
  run_command.add_option("--output", request.outputs, "NAME=FILE.npy, for rank 0's output")->allow_extra_args(false);
  run_command.add_option("--seed", request.seed, "For the random inputs")
      ->each([&request](const std::string& /*value*/) { request.seed_given = true; });

  CLI::App& explain_command = add_command("explain", "Show the plans for a shape; needs no GPU", explain);
  add_problem(explain_command, request);
  add_archs(explain_command, request);
  explain_command.add_flag("--source", request.source, "Print the first plan's specialised source");
  explain_command.add_flag("--build", request.build, "Compile the first plan's cubins into the cache");

  add_problem(add_command("bench", "Time each candidate plan for a shape", bench), request);
  add_shape(add_command("tune", "Time the candidates, and store the winner for this model of GPU", tune), request);

  CLI::App& precompile_command = add_command("precompile", "Build a bundle from shape lists; needs no GPU", precompile);
  precompile_command.add_option("lists", request.lists, "Shape lists or bundles; - is standard input")->required();
  precompile_command.add_option("-o,--output", request.folder,
                                "The bundle to make or add to; by default the one that is read");
  precompile_command.add_option("-j,--jobs", request.jobs, "Compiles at once; by default one for each core")
      ->check(CLI::Range(1, 1024));
  add_archs(precompile_command, request);
  add_common(precompile_command, request);

  CLI::App* cache =
      app.add_subcommand("cache", "Look into the cache or a bundle, or tidy the cache")->require_subcommand(1);
  const auto add_to_cache = [&](const char* name, const char* help, int (*command)(const Request&)) -> CLI::App& {
    CLI::App& added = add_command(name, help, command, cache);
    added.add_option("folder", request.folder, "By default the cache")->check(CLI::ExistingDirectory);
    add_common(added, request);
    added.get_option("--device")->group("");  // unlisted; it is parsed only to be refused with the reason
    return added;
  };
  add_to_cache("list", "Show each kernel, the least recently used first", cache_list);
  add_to_cache("verify", "Test every checksum, and name a bundle's stale and missing kernels", cache_verify);
  CLI::App& prune_command = add_to_cache("prune", "Remove damaged kernels, then the least recently used", cache_prune);
  prune_command.add_option("--max-size", request.max_size, "Such as 512M (SHAPEJIT_CACHE_LIMIT)");
  prune_command.add_option("--unused-days", request.unused_days, "Also remove kernels unused for so long");
  add_to_cache("clear", "Remove every kernel", cache_clear)
      .add_flag("--tuning", request.with_tuning, "And the tuning records");

  CLI::App& doctor_command = add_command("doctor", "Report what this machine offers, and try a kernel", doctor);
  add_common(doctor_command, request);
  CLI::Option* ranks = add_ranks(doctor_command, request, "Also check and time a group of so many processes here");
  doctor_command
      .add_option("--meet", request.folder, "Or of the ranks that a launcher starts: a new folder that all can reach")
      ->excludes(ranks);
  doctor_command.add_flag("--quick", request.quick, "Only make the group: check no operator, and time nothing");

  refuse_empty_values(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  return status;
}

}  // namespace
}  // namespace shapejit::cli

int main(int argc, char** argv) {
  using namespace shapejit;
  try {
    return cli::dispatch(argc, argv);
  } catch (const Error& error) {
    std::cerr << "shapejit: " << error.what() << '\n';
    return error.kind() == ErrorKind::argument ? cli::kBadInput : cli::kFailed;
  } catch (const std::bad_alloc&) {
    std::cerr << "shapejit: this problem does not fit the host's memory\n";
  } catch (const std::exception& error) {
    std::cerr << "shapejit: " << error.what() << '\n';
  }
  return cli::kFailed;
}
