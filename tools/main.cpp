// The lamina program: it turns flags into calls of the library, and errors into exit statuses.

#include <fmt/format.h>
#include <lamina/graph/device.h>
#include <lamina/graph/internal/compiler.h>
#include <lamina/graph/internal/cpu.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/plugin.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/hub.h>
#include <lamina/training/convert.h>
#include <lamina/training/data_parallel.h>
#include <lamina/training/internal/data.h>
#include <lamina/training/internal/help.h>
#include <lamina/training/internal/inference.h>
#include <lamina/training/internal/report.h>
#include <lamina/training/job.h>
#include <lamina/training/sources.h>
#include <lamina/training/summary.h>
#include <lamina/training/sweep.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>

#include "conversion.h"
#include "generate.h"
#include "low_memory.h"
#include "serve.h"
#include "streams.h"
#include "version.h"

namespace {

using namespace lamina;
using program::say;

constexpr int failure_status = 1, wrong_input_status = 2;

struct Flags {
  std::vector<std::string> plugins, overrides, axes, x, y, sample_weight, keep;
  std::string file, output, weights, quantize, rank_by, device = "auto";
  std::optional<std::string> plot;
  std::optional<int> folds;
  std::string prompt;
  GenerateOptions generation;
  int threads = 0, plan_threads = 1, batch_size = BatchOptions().batch_size;
  bool quiet = false, labels = false, json = false, profile = false, resume = false, schema = false, force = false,
       encoded = false, probabilities = false, inference = false;
  ServerOptions server;
};

JobOptions job_options(const Flags& flags) {
  return {.overrides = flags.overrides, .output = flags.output, .verbose = !flags.quiet, .resume = flags.resume};
}

/// What the command reads, and so must not write.
std::vector<std::string> inputs_of(const Flags& flags) {
  std::vector<std::string> inputs = {flags.file, flags.weights};
  for (const auto* list : {&flags.plugins, &flags.x, &flags.y, &flags.sample_weight})
    inputs.insert(inputs.end(), list->begin(), list->end());
  return inputs;
}

bool is_sweep(const Flags& flags) {
  const bool has_trials = !flags.axes.empty() || flags.folds;
  if (!has_trials && !flags.rank_by.empty()) refuse_at({"--rank-by"}, "it ranks the trials of --sweep or --folds.");
  return has_trials;
}

Sweep sweep_of(const Flags& flags) {
  return Sweep(flags.file,
               {.axes = flags.axes, .folds = flags.folds, .job = job_options(flags), .rank_by = flags.rank_by});
}

void train_sweep(const Flags& flags) {
  const Sweep sweep = sweep_of(flags);
  const std::vector<Trial> trials = sweep.train();
  fmt::print("{}", sweep_table(trials));
  if (!trials[0].failure.empty()) throw Error("every trial has diverged.");
  if (!flags.quiet) say("The trials are in " + sweep.output());
}

bool is_first_rank() { return process_rank() == 0; }

std::string rows_of(const Job& job) {
  const int clients = job.clients();
  return fmt::format("{} rows{}", job.training_rows(),
                     clients > 0 ? fmt::format(" of {} client{}", clients, clients > 1 ? "s" : "") : "");
}

/// "2565 of 11188677", or one number where no weight is frozen.
std::string trained_count(const Model& model) {
  int64_t trained = 0, frozen = 0;
  for (const Variable& weight : model.weights()) {
    if (weight.role() == Role::weight) (weight.trainable() ? trained : frozen) += weight.shape().elements();
  }
  return frozen > 0 ? fmt::format("{} of {}", trained, model.count_params()) : to_text(model.count_params());
}

void print_fallbacks(const detail::FallbackLog& log) {
  for (const detail::Fallback& fallback : log.fallbacks()) fmt::print("{}\n", to_text(fallback));
}

void train_with_profile(const Job& job) {
  const detail::Profile profile;
  job.train();
  const detail::ProfileReport report(profile);
  fmt::print("{}\n{}\n{}", report.by_kernel(), report.by_layer(), report.totals());
  io::write_file(std::filesystem::path(job.output()) / "trace.json", report.chrome_trace());
}

void train(const Flags& flags) {
  if (is_sweep(flags)) return train_sweep(flags);
  located({"--plan-threads"}, [&] { detail::plan_for_threads(flags.plan_threads); });
  const detail::FallbackLog fallbacks;
  const Job job(flags.file, job_options(flags));
  if (flags.profile && job.clients() > 0)
    refuse_at({"--profile"}, "a federated run cannot be profiled. Profile the config without 'federated'.");
  job.check_output();
  const bool reports = !flags.quiet && is_first_rank();
  if (reports) {
    if (!job.choice().empty()) say(fmt::format("Chose {}. The run's config.yaml has the details.", job.choice()));
    say(fmt::format("Training {} parameters on {}; device {}, {} {}{}.", trained_count(job.model()), rows_of(job),
                    current_device(), thread_count(), thread_count() == 1 ? "thread" : "threads",
                    process_count() > 1 ? fmt::format(" in each of {} processes", process_count()) : ""));
  }
  if (flags.profile && is_first_rank()) {
    train_with_profile(job);
    print_fallbacks(fallbacks);
  } else {
    job.train();
  }
  if (reports) say("The run is in " + job.output() + detail::on_machine_of(0));
}

void check(const Flags& flags) {
  if (is_sweep(flags)) {
    const size_t count = sweep_of(flags).trial_count();
    return fmt::print("{} is ready to train: {} {}.\n", flags.file, count, count == 1 ? "trial" : "trials");
  }
  const detail::FallbackLog fallbacks;
  const Job job(flags.file, job_options(flags));
  job.check_output();
  if (!is_first_rank()) return;
  if (!job.choice().empty()) fmt::print("Chose {}.\n", job.choice());
  const double kib = static_cast<double>(job.step_bytes()) / 1024;
  fmt::print("{} is ready to train: {} parameters, {}. A step's plan takes {:.1f} {}.\n", flags.file,
             job.model().count_params(), rows_of(job), kib < 1024 ? kib : kib / 1024, kib < 1024 ? "KiB" : "MiB");
  print_fallbacks(fallbacks);
}

void evaluate(const Flags& flags) {
  const Model model = detail::read_for_inference(flags.file, /*with_compile=*/true);
  if (std::ranges::count(flags.x, "-") > 0)
    refuse_at({"--x"}, "only `predict` and `encode` read standard input. Give `evaluate` a file.");
  if (!flags.encoded) detail::require_no_raw_arrays(model, flags.x, "--encoded");
  const detail::SharedReading shared(Config::list({write_value(flags.x), write_value(flags.y)}));
  const Dataset data = load_data(model, flags.x, flags.y, flags.sample_weight);
  const Logs results = model.evaluate(data, {.batch_size = flags.batch_size});
  if (!is_first_rank()) return;
  Config logs = Config::map();
  for (const auto& [name, value] : results) {
    // JSON has no NaN and no infinity.
    logs.set(name, std::isfinite(value) ? Config(value) : Config());
    if (!flags.json) fmt::print("{}: {:.6g}\n", name, value);
  }
  if (flags.json) fmt::print("{}\n", io::to_json(logs));
}

void predict(const Flags& flags) {
  if (!is_first_rank()) return;
  io::require_not_input(flags.output, inputs_of(flags));
  predict_file(detail::read_for_inference(flags.file, /*with_compile=*/true), flags.x, flags.output,
               {.batch_size = flags.batch_size,
                .labels = flags.labels,
                .keep = flags.keep,
                .encoded = flags.encoded,
                .probabilities = flags.probabilities});
}

void encode(const Flags& flags) {
  if (!is_first_rank()) return;
  io::require_not_input(flags.output, inputs_of(flags));
  encode_file(detail::read_for_inference(flags.file, /*with_compile=*/true), flags.x, flags.output);
}

void summarize(const Flags& flags) {
  if (!is_first_rank()) return;
  if (flags.plot && !flags.plot->ends_with(".svg") && !flags.plot->ends_with(".SVG"))
    refuse_at({"--plot"}, "the plot is SVG, so its name must end in .svg; got '{}'.", *flags.plot);
  if (flags.plot) {
    io::check_file_target(*flags.plot);
    io::guard_output(*flags.plot, inputs_of(flags));
  }
  const Model model = open_model(flags.file);
  if (flags.plot) io::write_file(*flags.plot, summary_svg(model));
  fmt::print("{}", located({flags.file}, [&] { return flags.json ? summary_json(model) + "\n" : summary(model); }));
}

void convert_file(const Flags& flags) {
  if (!is_first_rank()) return;
  io::require_not_input(flags.output, flags.plugins);
  const Conversion done =
      convert(flags.file, flags.output, flags.weights,
              {.force = flags.force, .quantize = flags.quantize, .inference = flags.inference, .x = flags.x});
  if (!flags.quantize.empty()) fmt::print("{}", program::conversion_report(done, flags.output));
}

std::string help_text(const CLI::App& app, const Flags& flags) {
  if (flags.schema) return detail::config_schema();
  if (flags.file.empty()) return detail::help_index();
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == flags.file) return command->help(app.get_name());
  }
  return located({"lamina"}, [&] { return detail::help_on(flags.file); });
}

CLI::App* add_command(CLI::App& app, Flags& flags, const char* name, const char* purpose, const char* file,
                      const std::function<void(const Flags&)>& run) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option(file, flags.file)->required();
  command->add_option("--threads", flags.threads, "Default: the cores that this process may use");
  command->add_option("--device", flags.device, "auto, cpu, cuda or reference")->capture_default_str();
  command->add_flag("--quiet", flags.quiet, "Show no progress");
  command->add_option("--plugin", flags.plugins, "A shared library that adds layers, ops or kernels")
      ->allow_extra_args(false);
  command->callback([&flags, run] {
    // First, since a plugin may bring the device.
    for (const std::string& plugin : flags.plugins) located({"--plugin"}, [&] { load_plugin(plugin); });
    located({"--device"}, [&] { set_device(flags.device); });
    located({"--threads"}, [&] { set_thread_count(flags.threads); });
    io::show_download_progress(!flags.quiet);
    const DataParallel all_ranks;
    located({flags.file}, [&] { run(flags); });
  });
  return command;
}

void add_generate(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "generate", "Print a language model's continuation of a text", "MODEL",
                                  [](const Flags& given) {
                                    if (is_first_rank()) program::generate(given.file, given.prompt, given.generation);
                                  });
  GenerateOptions& options = flags.generation;
  command->add_option("--prompt", flags.prompt, "The text to continue; - is standard input")->required();
  command->add_option("--max-tokens", options.max_tokens, "The most tokens to add")->capture_default_str();
  command->add_option("--temperature", options.temperature, "0 always takes the likeliest token")
      ->capture_default_str();
  command->add_option("--top-k", options.top_k, "Draw among this many likeliest tokens. Default: all");
  command->add_option("--top-p", options.top_p, "Draw among the likeliest tokens that have this share. Default: all");
  command->add_option_function<int64_t>(
      "--seed", [&options](int64_t seed) { options.seed = seed; }, "The same seed gives the same text");
}

void add_commands(CLI::App& app, Flags& flags) {
  CLI::App* training =
      add_command(app, flags, "train", "Train from a config, and write the run folder", "CONFIG", train);
  CLI::App* evaluation = add_command(app, flags, "evaluate", "Print a model's loss and metrics", "MODEL", evaluate);
  CLI::App* prediction = add_command(app, flags, "predict", "Write a model's outputs", "MODEL", predict);
  CLI::App* encoding = add_command(app, flags, "encode", "Write what a model's inputs receive", "MODEL", encode);
  encoding->add_option("--x", flags.x, "A table, a folder or pictures; - is standard input")->required();
  encoding->add_option("--output", flags.output, "A .npy, .csv or .h5 file; - is CSV on standard output")->required();
  add_generate(app, flags);
  CLI::App* summary =
      add_command(app, flags, "summary", "Print layers, updates, columns and scores", "MODEL_OR_CONFIG", summarize);
  CLI::App* checking =
      add_command(app, flags, "check", "Try all that can fail before step 1; write nothing", "CONFIG", check);
  CLI::App* conversion =
      add_command(app, flags, "convert", "Write a model or config in another format", "IN", convert_file);
  conversion
      ->add_option("OUT", flags.output, "A .keras, .onnx, .weights.h5 or .yaml file, or FOLDER/ for the hub's layout")
      ->required();
  conversion->add_option("--weights", flags.weights, "A weights or model file to load first");
  conversion->add_option("--quantize", flags.quantize,
                         "int8 rounds kernels and their inputs; int8_weights only kernels");
  conversion->add_option("--x", flags.x, "With --quantize, data on which to report how far the outputs move");
  conversion->add_flag("--inference", flags.inference, "Leave the optimizer's state out, as --quantize does");
  conversion->add_flag("--force", flags.force, "Replace OUT if it exists");
  CLI::App* help = add_command(app, flags, "help", "Print the arguments and defaults of a class or a config's section",
                               "NAME", [&app](const Flags& given) {
                                 if (is_first_rank()) fmt::print("{}", help_text(app, given));
                               });
  help->add_flag("--schema", flags.schema, "Print a JSON Schema of configs, for editors")
      ->excludes(help->get_option("NAME")->required(false));

  for (CLI::App* command : {training, checking}) {
    command->add_option("--output", flags.output, "The run folder. Default: the config's `output`, or runs/<its name>");
    command->add_option("--set", flags.overrides, "a.b=VALUE changes a value of the config")->allow_extra_args(false);
    command->add_flag("--resume", flags.resume, "Go on from the run folder's checkpoint, if it has one");
    command->add_option("--sweep", flags.axes, "a.b=VALUE,VALUE,… makes a trial of each; several multiply")
        ->allow_extra_args(false);
    command->add_option_function<int>(
        "--folds", [&flags](int count) { flags.folds = count; },
        "Cross-validate on this many parts of the training rows");
    command->add_option("--rank-by", flags.rank_by,
                        "The log that ranks the trials. Default: the loss without penalties");
  }
  CLI::Option* profile =
      training->add_flag("--profile", flags.profile, "Print each kernel's and layer's time, and write trace.json")
          ->excludes("--sweep", "--folds");
  training
      ->add_option("--plan-threads", flags.plan_threads, "Split the work as for this many threads, however many run")
      ->needs(profile);
  for (CLI::App* command : {evaluation, prediction}) {
    command
        ->add_option("--x", flags.x, "A table, a folder, or an array for each input: x.npy, d.npz:key, d.h5:/x or IDX")
        ->required();
    command->add_flag("--encoded", flags.encoded, "The arrays for a table's model hold its encoded numbers");
    command->add_option("--batch-size", flags.batch_size)->check(CLI::Range(1, INT32_MAX))->capture_default_str();
  }
  CLI::Option* inputs = prediction->get_option("--x");
  inputs->description(inputs->get_description() + "; - is standard input");
  evaluation->add_option("--y", flags.y, "An array for each output, or a folder of masks");
  evaluation->add_option("--sample-weight", flags.sample_weight,
                         "Weights by row or by step: one array, or one for each output");
  prediction
      ->add_option("--output", flags.output,
                   "A .npy, .csv or .h5 file, or a folder for masks; - is CSV on standard output")
      ->required();
  prediction->add_flag("--labels", flags.labels, "Write classes in the place of probabilities");
  prediction->add_flag("--probabilities", flags.probabilities, "With --labels, write the probabilities too");
  prediction->add_option("--keep", flags.keep, "A column of the table to carry over")->allow_extra_args(false);
  summary->add_option_function<std::string>(
      "--plot", [&flags](const std::string& path) { flags.plot = path; }, "Draw the graph into this .svg file");
  for (CLI::App* command : {evaluation, summary}) command->add_flag("--json", flags.json, "Print one JSON object");
}

void add_serve(CLI::App& app, Flags& flags) {
  CLI::App* command = add_command(app, flags, "serve", "Answer requests for predictions over HTTP", "MODEL",
                                  [](const Flags& given) { program::serve(given.file, given.server); });
  ServerOptions& options = flags.server;
  command->option_defaults()->always_capture_default();
  command->add_option("--host", options.host, "The address to listen on; 0.0.0.0 lets other machines connect");
  command->add_option("--port", options.port, "0 picks a free one");
  command->add_option("--name", options.name, "The model's name in the paths of requests");
  command->add_option("--batch-size", options.batch_size, "The most rows that the model gets at once");
  command->add_option("--max-request-mib", options.max_request_mib, "A larger body gets the status 413");
  command->add_option("--max-rows", options.max_rows, "A request with more rows gets 413");
  command->add_option("--max-queue", options.max_queue, "With this many requests in progress, the next gets 503");
  command->add_option("--timeout", options.timeout, "A request that is not answered after these seconds gets 408");
}

/// About the first argument that nothing took. CLI11's own message lists them all, backwards.
std::string complaint_about_extras(const CLI::App& app) {
  const std::string argument = app.remaining(true).at(0), name = argument.substr(0, argument.find('='));
  std::vector<std::string> known;
  if (!app.remaining().empty()) {
    if (name.starts_with('-')) return fmt::format("'{}' must come after a command (see --help)", name);
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
    return fmt::format("there is no command '{}'.{}", argument, suggest(argument, known));
  }
  const CLI::App& command = *app.get_subcommands().at(0);
  if (!name.starts_with('-'))
    return fmt::format("{} takes {}, so '{}' is left over.", command.get_name(),
                       command.get_name() == "convert" ? "two files" : "one file", argument);
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  return fmt::format("{} has no option '{}'.{}", command.get_name(), name, suggest(name, known));
}

/// The arguments as CLI11 takes them. After `--prompt=` with nothing in it, CLI11 would take the next flag as the
/// prompt.
std::vector<std::string> reversed_arguments(int count, char** given) {
  std::vector<std::string> arguments;
  for (int i = count - 1; i > 0; --i) {
    arguments.emplace_back(given[i]);
    if (arguments.back() != "--prompt=") continue;
    arguments.back().clear();
    arguments.emplace_back("--prompt");
  }
  return arguments;
}

/// Then all ranks learn of an error, and wait for each other at their exit, so one message is enough.
bool has_joined_ranks = false;

int fail(int status, std::string_view message) {
  if (detail::has_lost_rank() || (has_joined_ranks && !is_first_rank())) return status;
  // A message may quote a value of any length. A list, whose items are indented lines, keeps all of them.
  constexpr size_t kept = 8000;
  std::string text;
  while (!message.empty()) {
    const std::string_view item = message.substr(0, message.find("\n  ", 1));
    text += item.size() > 2 * kept ? fmt::format("{} … {}", item.substr(0, kept), item.substr(item.size() - kept))
                                   : std::string(item);
    message.remove_prefix(item.size());
  }
  say(text);
  return status;
}

/// A reader that has gone, as `head` does, needs no message.
int fail_to_print() {
  return program::has_lost_reader() ? failure_status
                                    : fail(failure_status, "lamina: standard output cannot be written.");
}

}  // namespace

int main(int argc, char** argv) {
  program::prepare_streams();
  // A limit on the size of files is then a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  program::prepare_for_low_memory(wrong_input_status);
  CLI::App app("Trains and runs Keras-style models.", "lamina");
  app.set_version_flag("--version", program::version_report);
  app.require_subcommand(0, 1);
  Flags flags;
  add_commands(app, flags);
  add_serve(app, flags);
  try {
    detail::together([&] {
      has_joined_ranks = true;
      app.parse(reversed_arguments(argc, argv));
    });
    if (app.get_subcommands().empty()) return fail(wrong_input_status, app.help());
    return std::fflush(stdout) == 0 ? 0 : fail_to_print();
  } catch (const CLI::Success& request) {
    return is_first_rank() ? app.exit(request) : 0;
  } catch (const CLI::ExtrasError&) {
    return fail(wrong_input_status, "lamina: " + complaint_about_extras(app));
  } catch (const CLI::ParseError& error) {
    return fail(wrong_input_status, fmt::format("lamina: {} (see --help)", error.what()));
  } catch (const InputError& error) {
    return fail(wrong_input_status, error.what());
  } catch (const std::bad_alloc&) {
    return fail(wrong_input_status, flags.file + ": there is not enough memory for this model and its data.");
  } catch (const std::exception& error) {
    return std::ferror(stdout) != 0 ? fail_to_print() : fail(failure_status, error.what());
  }
}
